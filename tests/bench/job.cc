// Templates for the compiler to instantiate and optimize.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

std::map<std::string, std::vector<std::string>> anagrams(const std::vector<std::string> &words) {
    std::map<std::string, std::vector<std::string>> groups;
    for (const std::string &word : words) {
        std::string letters = word;
        std::sort(letters.begin(), letters.end());
        groups[letters].push_back(word);
    }
    return groups;
}
