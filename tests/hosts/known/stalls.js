// An event loop that stalls as each line of input says, and answers with how long that took.
const { execSync } = require("child_process");

function computeSynchronously() {
  let sum = 0;
  for (const start = process.cpuUsage(); process.cpuUsage(start).user < 400000;)
    for (let i = 0; i < 1e6; i++) sum += i;
  return sum;
}

function runChildSynchronously() {
  execSync("sleep 0.2; echo half; sleep 0.2", { env: {} });
}

function waitSynchronously() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
}

const scenes = { computeSynchronously, runChildSynchronously, waitSynchronously };
setInterval(() => {}, 50);
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const began = process.hrtime.bigint();
  scenes[line]();
  const length = process.hrtime.bigint() - began;
  setTimeout(() => console.log(`length=${length}`), 10);
});
setTimeout(() => console.log("ready"), 500);
