// Asking the program again and again, for as long as someone is looking, and showing what changed.
"use strict";

const RETRY_MILLIS = 3000;
const LONGEST_PAUSE_MILLIS = 60000;
// A request that keeps being slow is repeated less often, so that it takes this share of the time.
const ASKING_SHARE = 0.02;
// The server waits for a stuck process for a minute at most.
const GIVE_UP_MILLIS = 70000;

// Makes `node` like `model`, but keeps the nodes that it can, and so the focus and the selection.
function patch(node, model) {
  if (!node.cloneNode().isEqualNode(model.cloneNode())) return node.replaceWith(model);
  const [children, models] = [[...node.childNodes], [...model.childNodes]];
  models.forEach((child, index) => (children[index] ? patch(children[index], child) : node.append(child)));
  for (const child of children.slice(models.length)) child.remove();
}

class Poll {
  static all = [];

  // `ask` gets an AbortSignal. It returns true if its time went on waiting, and not on work.
  constructor(leastMillis, ask) {
    Object.assign(this, {leastMillis, ask, trouble: "", durations: [0, 0, 0], turn: Promise.resolve()});
    Poll.all.push(this);
  }

  report(trouble) {
    this.trouble = trouble;
    const first = Poll.all.find(poll => poll.trouble)?.trouble.replace(/\.?$/, ".");
    const line = first ? `${first} This page shows what it last said, and keeps asking.` : "";
    if (byId("silence").textContent !== line) byId("silence").textContent = line;
  }

  // One at a time, so that an older reply never replaces a newer one.
  refresh() {
    return (this.turn = this.turn.then(async () => {
      const began = performance.now();
      try {
        const hasWaited = await this.ask(AbortSignal.timeout(GIVE_UP_MILLIS));
        this.durations = [...this.durations.slice(1), hasWaited ? 0 : performance.now() - began];
        this.report("");
      } catch (error) {
        this.report(error.message);
      }
    }));
  }

  get pause() {
    const paced = Math.min(Math.min(...this.durations) / ASKING_SHARE, LONGEST_PAUSE_MILLIS);
    return this.trouble ? RETRY_MILLIS : Math.max(this.leastMillis, paced);
  }

  async run() {
    for (;;) {
      while (document.hidden)
        await new Promise(resolve => document.addEventListener("visibilitychange", resolve, {once: true}));
      await this.refresh();
      await new Promise(resolve => setTimeout(resolve, this.pause));
    }
  }
}
