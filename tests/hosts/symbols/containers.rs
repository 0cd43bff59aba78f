// Generics and closures: hot in `containers::Index<K>::churn` until stdin closes.
use std::collections::BTreeMap;

struct Index<K> {
    names: BTreeMap<K, String>,
}

impl<K: Ord + From<u32> + ToString> Index<K> {
    #[inline(never)]
    fn churn(&mut self, seed: u32) {
        for key in (0..1000).map(|i| K::from(seed.wrapping_add(i) % 1009)) {
            let name = key.to_string();
            self.names.insert(key, name);
        }
    }
}

fn main() {
    std::thread::spawn(|| {
        let mut index = Index::<u64> { names: BTreeMap::new() };
        (0..).for_each(|seed| index.churn(seed));
    });
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}
