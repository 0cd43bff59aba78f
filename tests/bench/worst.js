// Allocates 5,000 frames deep: objects in V8"s heap, and buffers, which come from malloc.
function allocate() {
  let total = 0;
  for (let round = 0; round < 300; round++)
    total += Array.from({length: 1000}, (_, id) => ({id, data: new Uint8Array(1000)})).length;
  return total;
}

function descend(left) {
  return left ? descend(left - 1) + 1 : allocate();
}

descend(5000);
