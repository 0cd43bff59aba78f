// What the pages share. Each is one document that asks for nothing else, and is put together at
// build time from the .html, .css and .js files here.
#pragma once

#define PAGE_CONTENT_TYPE "text/html; charset=utf-8"

// The value of Content-Security-Policy: it admits our own scripts and styles, by their hashes, and
// nothing else. Each page repeats it, so that a saved copy is held to it too.
extern const char page_policy[];
