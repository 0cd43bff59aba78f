// The call tree of the chosen samples, grown only where somebody looks.
//
// A node owns order[start] to order[end - 1]: the samples that pass through it. Finding its
// children sorts that range among them. `weight` adds up the samples' sizes and gives the width;
// `value` adds them with their signs, which differ only in a delta. `left` is in units of weight.
"use strict";

class Tree {
  constructor(profile, column, isInverted, isChosen) {
    this.profile = profile;
    this.values = profile.values[column];
    this.unit = profile.types[column].unit;
    this.isInverted = isInverted;
    this.root = this.newNode(null, null);
    this.depth = 0;
    const chosen = [];
    for (let sample = 0; sample < profile.count; sample++) {
      if (!this.values[sample] || !isChosen(sample)) continue;
      chosen.push(sample);
      this.add(this.root, sample);
      this.depth = Math.max(this.depth, profile.starts[sample + 1] - profile.starts[sample]);
    }
    this.order = Int32Array.from(chosen);
    this.scratch = new Int32Array(chosen.length);
    this.mark(null);
  }

  newNode(parent, routine) {
    const depth = parent ? parent.depth + 1 : 0;
    return {parent, routine, depth, start: 0, end: 0, left: 0, weight: 0, value: 0, children: null};
  }

  add(node, sample) {
    node.end++;
    node.value += this.values[sample];
    node.weight += Math.abs(this.values[sample]);
  }

  // The site that a sample has in row `depth`, from 1; -1 if its stack is shorter.
  siteAt(sample, depth) {
    const {starts, frames} = this.profile;
    if (depth > starts[sample + 1] - starts[sample]) return -1;
    return frames[this.isInverted ? starts[sample + 1] - depth : starts[sample] + depth - 1];
  }

  // The widest first.
  childrenOf(node) {
    if (node.children) return node.children;
    const {order, scratch, profile} = this;
    const found = new Map();
    for (let at = node.start; at < node.end; at++) {
      const site = this.siteAt(order[at], node.depth + 1);
      const id = (scratch[at] = site < 0 ? -1 : profile.routineOf[site]);
      if (id < 0) continue;
      if (!found.has(id)) found.set(id, this.newNode(node, profile.routines[id]));
      this.add(found.get(id), order[at]);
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
    order.slice(node.start, node.end).forEach((sample, place) => {
      const id = scratch[node.start + place];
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

  // The node of this tree with the same path as one of another tree, or its nearest ancestor.
  counterpart(other) {
    if (!other.parent) return this.root;
    const parent = this.counterpart(other.parent);
    if (parent.depth < other.parent.depth) return parent;
    return this.childrenOf(parent).find(child => child.routine === other.routine) ?? parent;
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
    const sums = {end: 0, value: 0, weight: 0};
    for (let at = start; at < end; at++)
      if (this.deepestMark[this.order[at]] >= depth) this.add(sums, this.order[at]);
    return sums;
  }

  // A row for each routine in a node's samples. A recursive one counts once a sample. Its site is
  // the line with the most self, or failing that the most total.
  top(node) {
    const {routines, routineOf, sites, starts, frames} = this.profile;
    const [self, total] = [0, 0].map(() => new Float64Array(routines.length));
    const [siteSelf, siteTotal] = [0, 0].map(() => new Float64Array(sites.length));
    const lastSample = new Int32Array(routines.length).fill(-1);
    for (let at = node.start; at < node.end; at++) {
      const sample = this.order[at];
      const value = this.values[sample];
      const leaf = starts[sample + 1] - 1;
      if (leaf < starts[sample]) continue;
      self[routineOf[frames[leaf]]] += value;
      siteSelf[frames[leaf]] += Math.abs(value);
      for (let frame = leaf; frame >= starts[sample]; frame--) {
        const id = routineOf[frames[frame]];
        if (lastSample[id] === sample) continue;
        lastSample[id] = sample;
        total[id] += value;
        siteTotal[frames[frame]] += Math.abs(value);
      }
    }
    const heaviest = new Int32Array(routines.length).fill(-1);
    routineOf.forEach((id, site) => {
      const best = heaviest[id];
      if (best < 0 || (siteSelf[site] - siteSelf[best] || siteTotal[site] - siteTotal[best]) > 0)
        heaviest[id] = site;
    });
    return routines.filter(({id}) => lastSample[id] >= 0).map(routine => ({
      routine,
      self: self[routine.id],
      total: total[routine.id],
      site: sites[heaviest[routine.id]],
    }));
  }

  format(value) {
    return formatAmount(value, this.unit, this.profile.isDelta);
  }

  // As in pprof, a delta's whole is its growth and its shrinkage together.
  share(value) {
    return formatShare(value, this.root.weight);
  }
}
