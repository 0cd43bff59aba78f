// The call tree of the chosen samples. A node's children are found only when they are needed.
//
// A node owns order[start] to order[end - 1]: the samples that pass through it. Finding its
// children sorts that range among them. `weight` adds up the samples' sizes and gives the width;
// `value` adds them with their signs, which differ only in a delta. `left` is in units of weight.
// In a comparison, `base` is the other profile's own sum, so this one's is `value` + `base`.
// A path is the keys of the routines from the root to a node.
"use strict";

function hashOf(routine) {
  if (routine.hash) return routine.hash;
  const {name} = routine;
  let hash = 0;
  for (let at = 0; at < name.length; at++)
    hash = Math.imul((hash << 5 | hash >>> 27) ^ name.charCodeAt(at), 0x9e3779b1);
  return (routine.hash = hash >>> 0);
}

// Short, and the same for a name in any profile.
const keyOf = routine => hashOf(routine).toString(36);
const pathOf = node => (node.parent ? [...pathOf(node.parent), keyOf(node.routine)] : []);

const newSum = () => ({end: 0, value: 0, base: 0, weight: 0, variance: 0});

class Tree {
  constructor(profile, column, isInverted, isChosen) {
    this.profile = profile;
    this.column = column;
    this.values = profile.values[column];
    this.variances = profile.isDelta ? profile.variances(column) : null;
    this.firstOfBase = profile.firstOfBase ?? profile.count;
    this.unit = profile.types[column].unit;
    this.isInverted = isInverted;
    this.root = this.newNode(null, null);
    this.depth = this.baseWeight = 0;
    const chosen = [];
    for (let sample = 0; sample < profile.count; sample++) {
      if (!this.values[sample] || !isChosen(sample)) continue;
      chosen.push(sample);
      this.add(this.root, sample);
      if (sample >= this.firstOfBase) this.baseWeight += Math.abs(this.values[sample]);
      this.depth = Math.max(this.depth, profile.starts[sample + 1] - profile.starts[sample]);
    }
    this.order = Int32Array.from(chosen);
    this.scratch = new Int32Array(chosen.length);
    this.mark(null);
  }

  // `site` is any of the node's own.
  newNode(parent, site) {
    const depth = parent ? parent.depth + 1 : 0;
    return {
      parent, routine: site?.routine, module: site?.module, depth, children: null,
      start: 0, end: 0, left: 0, weight: 0, value: 0, base: 0, variance: 0, repeats: 1,
    };
  }

  add(node, sample) {
    node.end++;
    node.value += this.values[sample];
    node.weight += Math.abs(this.values[sample]);
    if (sample >= this.firstOfBase) node.base -= this.values[sample];
    if (this.variances) node.variance += this.variances[sample];
  }

  // The frame that a sample has in row `depth`, from 1; -1 if its stack is shorter.
  frameAt(sample, depth) {
    const {starts} = this.profile;
    if (depth > starts[sample + 1] - starts[sample]) return -1;
    return this.isInverted ? starts[sample + 1] - depth : starts[sample] + depth - 1;
  }

  siteAt(sample, depth) {
    return this.profile.frames[this.frameAt(sample, depth)];
  }

  // The widest first.
  childrenOf(node) {
    if (node.children) return node.children;
    const {order, scratch, profile} = this;
    const found = new Map();
    for (let at = node.start; at < node.end; at++) {
      const frame = this.frameAt(order[at], node.depth + 1);
      const id = (scratch[at] = frame < 0 ? -1 : profile.routineOf[profile.frames[frame]]);
      if (id < 0) continue;
      if (!found.has(id)) found.set(id, this.newNode(node, profile.sites[profile.frames[frame]]));
      const child = found.get(id);
      this.add(child, order[at]);
      child.repeats = Math.max(child.repeats, profile.repeats[frame]);
    }
    node.children = [...found.values()].sort(
      (a, b) => b.weight - a.weight || a.routine.id - b.routine.id);

    let {start, left} = node;
    for (const child of node.children) {
      const count = child.end;
      child.start = child.end = start;
      child.left = left;
      start += count;
      left += child.weight;
    }
    order.slice(node.start, node.end).forEach((sample, index) => {
      const id = scratch[node.start + index];
      order[id < 0 ? start++ : found.get(id).end++] = sample;
    });
    return node.children;
  }

  // The node in row `depth` that covers `position`, or null.
  nodeAt(position, depth) {
    let node = this.root;
    while (node && node.depth < depth)
      node = this.childrenOf(node).find(child => position < child.left + child.weight);
    return node ?? null;
  }

  // The node at the end of a path, or the last on the way that exists.
  find(path) {
    let node = this.root;
    for (const key of path) {
      const child = this.childrenOf(node).find(({routine}) => keyOf(routine) === key);
      if (!child) break;
      node = child;
    }
    return node;
  }

  // By sample: 1 for those that pass through a node.
  samplesOf(node) {
    const passes = new Uint8Array(this.profile.count);
    for (let at = node.start; at < node.end; at++) passes[this.order[at]] = 1;
    return passes;
  }

  // What a node spends in itself, and its heaviest site.
  describe(node) {
    const {starts} = this.profile;
    const weights = new Map();
    let self = 0;
    let heaviest = -1;
    for (const sample of this.order.subarray(node.start, node.depth ? node.end : 0)) {
      const leafDepth = this.isInverted ? 1 : starts[sample + 1] - starts[sample];
      if (node.depth === leafDepth) self += this.values[sample];
      const site = this.siteAt(sample, node.depth);
      weights.set(site, (weights.get(site) ?? 0) + Math.abs(this.values[sample]));
      if (weights.get(site) > (weights.get(heaviest) ?? 0)) heaviest = site;
    }
    return {self, site: this.profile.sites[heaviest]};
  }

  // Marks the routines that pass `test`, or none, and notes each sample's deepest marked row.
  mark(test) {
    const {routines, routineOf, starts, count} = this.profile;
    this.marked = test && Uint8Array.from(routines, test);
    this.deepestMark = new Int32Array(count);
    for (const sample of test ? this.order : []) {
      let depth = starts[sample + 1] - starts[sample];
      while (depth > 0 && !this.marked[routineOf[this.siteAt(sample, depth)]]) depth--;
      this.deepestMark[sample] = depth;
    }
  }

  // The sums over a range's samples that have a mark in row `depth` or below. Each counts once.
  markedIn(start, end, depth) {
    const sums = newSum();
    for (let at = start; at < end; at++)
      if (this.deepestMark[this.order[at]] >= depth) this.add(sums, this.order[at]);
    return sums;
  }

  // The outermost marked nodes within a node, the widest first: `most` of them at most.
  matchesIn(node, most) {
    const matches = [];
    for (const open = [node]; open.length && matches.length < most; ) {
      const next = open.pop();
      if (next.routine && this.marked[next.routine.id]) matches.push(next);
      else if (this.markedIn(next.start, next.end, next.depth + 1).weight)
        open.push(...this.childrenOf(next).slice().reverse());
    }
    return matches.sort((a, b) => b.weight - a.weight);
  }

  // Sums by routine and by site over a node's samples. A routine counts once a sample.
  sumUp(node) {
    const {routines, routineOf, sites, starts, frames} = this.profile;
    const [self, total] = [0, 0].map(() => routines.map(newSum));
    const [siteSelf, siteTotal] = [0, 0].map(() => new Float64Array(sites.length));
    const lastSample = new Int32Array(routines.length).fill(-1);
    for (let at = node.start; at < node.end; at++) {
      const sample = this.order[at];
      const value = this.values[sample];
      const leaf = starts[sample + 1] - 1;
      if (leaf < starts[sample]) continue;
      this.add(self[routineOf[frames[leaf]]], sample);
      siteSelf[frames[leaf]] += value;
      for (let frame = leaf; frame >= starts[sample]; frame--) {
        const id = routineOf[frames[frame]];
        if (lastSample[id] === sample) continue;
        lastSample[id] = sample;
        this.add(total[id], sample);
        siteTotal[frames[frame]] += Math.abs(value);
      }
    }
    return {self, total, siteSelf, siteTotal, lastSample};
  }

  // A row for each routine in a node's samples. Its site is the line with the most self, or failing
  // that the most total. If it grew at one line and shrank at another, `sides` has those two.
  top(node) {
    const {routines, routineOf, sites, isComparison} = this.profile;
    const sums = this.sumUp(node);
    const {siteSelf, siteTotal} = sums;
    const best = score => {
      const found = new Int32Array(routines.length).fill(-1);
      routineOf.forEach((id, site) => {
        const other = found[id];
        if (other < 0 || (score(site) - score(other) || siteTotal[site] - siteTotal[other]) > 0)
          found[id] = site;
      });
      return found;
    };
    const heaviest = best(site => (isComparison ? siteSelf[site] : Math.abs(siteSelf[site])));
    const ends = [best(site => siteSelf[site]), best(site => -siteSelf[site])];
    return routines.filter(({id}) => sums.lastSample[id] >= 0).map(routine => {
      const {id} = routine;
      const sides = ends.map(end => ({site: sites[end[id]], value: siteSelf[end[id]]}));
      return {
        routine,
        self: sums.self[id],
        total: sums.total[id],
        site: sites[heaviest[id]],
        sides: !isComparison && sides[0].value > 0 && sides[1].value < 0 ? sides : [],
      };
    });
  }

  // What each profile of a comparison has of a sum, as it was recorded.
  formatSides({value, base}) {
    const [own, other] = [value + base, base / this.profile.scaleOf(this.column)].map(amount =>
      formatAmount(Math.round(amount), this.unit, this.profile.current.isChange));
    const {scale, base: {durationNanos}} = this.profile;
    const length = isScaled(scale) ? ` in ${formatAmount(durationNanos, "nanoseconds")}` : "";
    return `${own} against ${other}${length}`;
  }

  format(value) {
    return formatAmount(value, this.unit, this.profile.isDelta);
  }

  // As in pprof, a delta's whole is its growth and its shrinkage together, and a comparison's is its base.
  share(value) {
    const whole = this.baseWeight || this.root.weight;
    return Math.abs(value) >= 10 * whole && whole ? ">999%" : formatShare(value, whole);
  }
}
