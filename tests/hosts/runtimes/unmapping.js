// Runs functions whose source another thread keeps taking away, on the protocol of hazard.h. V8 does
// not read a comment twice. Beside that, hot code gives up the buffers that it has addresses of.
'use strict';
const { once } = require('events');
const vm = require('vm');

// The shim reads a large script once, so there are more of them than it remembers.
const SCRIPTS = 40;
const EACH = 50;
const functions = Array.from({ length: EACH }, (_, number) => `function exposed${number}(seed) {
  for (let i = 0; i < 50000; i++) seed = (seed * 31 + i) % 1000003;
  return seed + Buffer.allocUnsafeSlow(600000).length;
}`);
// A string this long that comes from a buffer lies outside V8's heap, and so stays where it is.
const bytes = Buffer.allocUnsafeSlow(2 << 20).fill('~');
const ending = `*/ [${functions}]`;
bytes.write('/* '.repeat(SCRIPTS));
bytes.write(ending, bytes.length - ending.length);
globalThis.source = bytes.toString('latin1');
bytes.fill(0);
const exposed = Array.from({ length: SCRIPTS }, (_, number) =>
  vm.runInThisContext(globalThis.source.slice(3 * number), { filename: `exposed${number}.js` }));

// The padding moves the view's address about among the instructions.
function makeReader(padding) {
  return new Function('release', `
    const buffer = new ArrayBuffer(64 << 20), view = new Uint8Array(buffer, 1);
    return function read(i, isLast) {
      let sum = i;
      ${'sum = (sum * 31 + 7) ^ i;'.repeat(padding % 8)}
      ${'sum = (sum >> 1) + i | 0;'.repeat(padding >> 3)}
      return sum + view[i & 1023] + release(buffer, isLast);
    }`)(release);
}

function release(buffer, isLast) {
  if (!isLast) return 0;
  const before = Buffer.allocUnsafeSlow(4 << 20);
  const { port1 } = new MessageChannel();
  port1.close();
  port1.postMessage(0, [buffer]);
  return before.length + Buffer.allocUnsafeSlow(4 << 20).length;
}

async function main() {
  let running = true;
  process.stdin.on('end', () => (running = false));
  console.log('ready');
  await once(process.stdin, 'data');
  try {
    process.dlopen({ exports: {} }, process.argv[2]);
  } catch (error) {
    if (!/self-register/.test(error.message)) throw error;
  }
  for (let round = 0; running; round++) {
    const read = makeReader(round % 96);
    for (let i = 0; i < 100000; i++) read(i % 1000, false);
    read(0, true);
    for (let i = round * 10; i < round * 10 + 10; i++) {
      exposed[i % SCRIPTS][Math.floor(i / SCRIPTS) % EACH](i);
    }
    await new Promise(setImmediate);
  }
  console.log('done');
  process.exit(); // before V8 frees the victims
}

main();
