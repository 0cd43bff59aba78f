// Starts as a large program of ES modules does: many reads through the loop, and then one long turn.
// It says how many milliseconds the slowest read took.
const { stat } = require("fs/promises");

async function load() {
  let longest = 0;
  for (const start = performance.now(); performance.now() < start + 1500;) {
    const began = performance.now();
    await stat(__filename);
    longest = Math.max(longest, performance.now() - began);
  }
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
  setTimeout(() => console.log(`ready ${longest}`), 200);
}

process.stdin.resume();
load();
