// A plugin that needs a function which only its own libunwind has.
int unw_newest_version(void);

int plugin_version(void) {
    return unw_newest_version();
}
