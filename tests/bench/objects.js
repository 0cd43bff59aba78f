// Does little but make objects: most die young, and some stay for a while in a queue.
const queue = [];

function make(id) {
  globalThis.last = [id, id + 1, {id}];
  if (id % 200 === 0 && queue.push({id}) > 5000)
    queue.shift();
}

for (let id = 0; id < 4e7; id++)
  make(id);
