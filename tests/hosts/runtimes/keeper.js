// keeper.js PAUSE: keeps a MiB of objects every so many milliseconds, or with 0, 80 MiB at once.
"use strict";

const pause = Number(process.argv[2]);
// Global, or it would be garbage once this script has run.
const kept = (globalThis.kept = []);

function keep() {
  for (let i = 0; i < 128; i++) kept.push(new Array(1024).fill(i));
}

if (pause) setInterval(() => kept.length < 400 * 128 && keep(), pause);
else for (let i = 0; i < 80; i++) keep();
console.log("ready", process.memoryUsage().heapTotal);
process.stdin.resume();
