// Draws a tree on a canvas the size of the view, and follows the pointer and the arrow keys.
"use strict";

const ROW_HEIGHT = 20;
// Narrower frames are drawn as one block, which bounds a redraw by the pixels, not the profile.
const NARROWEST_FRAME = 2;
const NARROWEST_LABEL = 28;
const TOOLTIP_LETTERS = 320;
const ZOOM_MILLIS = 200;

class Graph {
  // `onChoose` is given the node that the reader wants to zoom to, and `onZoomed` follows a zoom.
  constructor(onChoose, onZoomed) {
    this.onChoose = onChoose;
    this.onZoomed = onZoomed;
    this.scroller = byId("scroller");
    this.canvas = byId("canvas");
    this.context = this.canvas.getContext("2d");
    this.hovered = null;
    this.canvas.onpointermove = event => this.hover(event);
    this.canvas.onpointerleave = () => this.hover(null);
    this.canvas.onclick = event => this.click(event);
    this.scroller.onscroll = () => this.hover(null, true);
    new ResizeObserver(() => this.draw()).observe(this.scroller);
  }

  // `title` is for the row that has every sample.
  show(tree, focus, title) {
    this.tree = tree;
    this.whole = {name: title};
    this.focus = focus;
    this.view = {left: focus.left, weight: focus.weight};
    this.animation = null;
    byId("extent").style.height = (tree.depth + 1) * ROW_HEIGHT + "px";
    this.hover(null);
    this.select(focus);
  }

  setPalette(palette) {
    this.palette = palette;
    byId("legend").replaceChildren(...palette.legend().map(([label, color]) => {
      const swatch = element("i");
      swatch.style.background = color;
      return element("span", "", swatch, label);
    }));
    this.redraw();
  }

  zoom(node) {
    const isStill = matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.animation = {from: this.view, start: performance.now() - (isStill ? ZOOM_MILLIS : 0)};
    this.focus = node;
    this.hover(null);
    this.select(node);
  }

  animate() {
    const {from, start} = this.animation;
    const rest = Math.max(0, 1 - (performance.now() - start) / ZOOM_MILLIS) ** 3;
    const blend = key => this.focus[key] + (from[key] - this.focus[key]) * rest;
    this.view = {left: blend("left"), weight: blend("weight")};
    if (rest > 0) return this.redraw();
    this.animation = null;
    // The table follows after the last frame is on the screen.
    setTimeout(this.onZoomed);
  }

  redraw() {
    this.request ||= requestAnimationFrame(() => {
      this.request = 0;
      if (this.animation) this.animate();
      this.draw();
    });
  }

  draw() {
    const {canvas, context, scroller, palette} = this;
    this.width = scroller.clientWidth;
    this.height = scroller.clientHeight;
    this.scrolled = scroller.scrollTop;
    if (!this.tree?.root.weight || !this.width) return;
    canvas.style.height = this.height + "px";
    const size = [this.width, this.height].map(side => Math.round(side * devicePixelRatio));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, this.width, this.height);
    context.font = palette.font;
    context.textBaseline = "middle";
    this.letterWidth = context.measureText("m").width;
    this.scale = this.width / this.view.weight;
    this.drawNode(this.tree.root);
    if (this.hovered) this.outline(this.hovered, palette.muted);
    if (this.selected !== this.focus) this.outline(this.selected, palette.text);
  }

  // In whole pixels, cut to the view.
  box({left, weight, depth}) {
    const pixel = position =>
      Math.round(Math.min(Math.max((position - this.view.left) * this.scale, 0), this.width));
    const x = pixel(left);
    return {x, y: depth * ROW_HEIGHT - this.scrolled, width: pixel(left + weight) - x};
  }

  fill({x, y, width}, color) {
    this.context.fillStyle = color;
    this.context.fillRect(x, y, Math.max(width - 1, 1), ROW_HEIGHT - 1);
  }

  outline(node, color) {
    const {x, y, width} = this.box(node);
    this.context.strokeStyle = color;
    this.context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 1), ROW_HEIGHT - 2);
  }

  drawNode(node) {
    const box = this.box(node);
    if (box.width <= 0 || box.y >= this.height) return;
    if (box.y > -ROW_HEIGHT) this.drawFrame(node, box);
    const children = this.tree.childrenOf(node);
    for (const child of children) {
      if (child.weight * this.scale < NARROWEST_FRAME)
        return this.drawRemainder(children.slice(children.indexOf(child)));
      this.drawNode(child);
    }
  }

  drawFrame(node, box) {
    const {palette, tree} = this;
    const isMarked = node.routine && tree.marked?.[node.routine.id];
    const isDim = !isMarked && (tree.marked || node.depth < this.focus.depth);
    const isPlain = isDim || !node.routine;
    if (isMarked) this.fill(box, palette.match);
    else this.fill(box, isPlain ? palette.shades.plain : palette.ofNode(node));
    const count = node.repeats > 1 ? ` ×${node.repeats}` : "";
    this.label(box, node.routine ?? this.whole, node.value, isDim ? palette.muted : palette.text, count);
  }

  label(box, named, value, color, count = "") {
    if (box.width < NARROWEST_LABEL) return;
    const {context, letterWidth} = this;
    const letters = Math.floor((box.width - 8) / letterWidth);
    const end = letters > 3 * count.length ? count : "";
    const name = shorten(named.name, letters - end.length, (named.parts ??= parseName(named.name))) + end;
    const y = box.y + ROW_HEIGHT / 2;
    context.fillStyle = color;
    context.fillText(name, box.x + 4, y, box.width - 6);
    const amount = named.name.length < letters ? this.tree.format(value) : "";
    if (name.length + amount.length + 3 > letters) return;
    context.globalAlpha = 0.7;
    context.fillText(amount, box.x + box.width - 5 - amount.length * letterWidth, y);
    context.globalAlpha = 1;
  }

  // A search lights up as much of the block as has a match inside it.
  drawRemainder(nodes) {
    const {palette, tree} = this;
    const [{left, depth, start}, last] = [nodes[0], nodes.at(-1)];
    const box = this.box({left, depth, weight: last.left + last.weight - left});
    if (box.width <= 0) return;
    this.fill(box, palette.shades[tree.marked ? "faint" : "plain"]);
    const weight = tree.marked && tree.markedIn(start, last.end, depth).weight;
    if (weight) this.fill(this.box({left, depth, weight}), palette.match);
    const value = nodes.reduce((sum, node) => sum + node.value, 0);
    this.label(box, {name: `(${nodes.length} narrow frames)`}, value, palette.muted);
  }

  nodeUnder({offsetX, offsetY}) {
    const position = this.view.left + ((offsetX + 0.5) / this.width) * this.view.weight;
    const depth = Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT);
    const node = this.tree.nodeAt(position, depth);
    return node?.parent && node.parent.weight * this.scale < NARROWEST_FRAME ? null : node;
  }

  click(event) {
    const node = this.nodeUnder(event);
    if (node) this.onChoose(node === this.focus ? node.parent ?? node : node);
  }

  hover(event, mustRedraw = false) {
    const node = event && !this.animation ? this.nodeUnder(event) : null;
    const tooltip = byId("tooltip");
    if (node !== this.hovered || mustRedraw) {
      this.hovered = node;
      this.canvas.style.cursor = node ? "pointer" : "";
      tooltip.hidden = !node;
      const name = node && shorten((node.routine ?? this.whole).name, TOOLTIP_LETTERS);
      if (node) tooltip.replaceChildren(element("span", "name", name), ...this.facts(node));
      this.redraw();
    }
    if (!node) return;
    const {offsetWidth: width, offsetHeight: height} = tooltip;
    const fitsBelow = event.clientY + 24 + height < innerHeight;
    tooltip.style.left = Math.max(4, Math.min(event.clientX + 12, innerWidth - width - 8)) + "px";
    tooltip.style.top = event.clientY + (fitsBelow ? 20 : -height - 12) + "px";
  }

  facts(node, shortenPath) {
    const {tree} = this;
    const {self, site} = tree.describe(node);
    const figure = value => `${tree.format(value)} (${tree.share(value)})`;
    const growth = (node.weight + node.value) / 2;
    const figures = [`Total ${figure(node.value)}`];
    const plain = value => formatAmount(value, tree.unit);
    if (self) figures.push(`self ${figure(self)}`);
    if (tree.profile.isComparison) figures.push(tree.formatSides(node));
    else if (growth > 0 && growth < node.weight)
      figures.push(`grew ${tree.format(growth)}`, `shrank ${tree.format(node.value - growth)}`);
    if (isWithinError(node))
      figures.push(`within the sampling error of ±${plain(2 * Math.sqrt(node.variance))}`);
    if (node.repeats > 1) figures.push(`recursive, up to ${node.repeats} calls deep`);
    const source = [formatSource(site, shortenPath), site?.module].filter(Boolean);
    return [element("span", "", figures.join(" · ")), element("span", "muted", source.join(" · "))];
  }

  select(node) {
    this.selected = node;
    const hint = "Click a frame to zoom in. Its width is " +
      (this.tree.profile.isComparison ? "that of both profiles together." : "its share.");
    byId("selection").replaceChildren(
      ...(node.parent ? [nameLine(node.routine.name), ...this.facts(node, baseName)] : [hint]));
    const top = node.depth * ROW_HEIGHT;
    const {scroller} = this;
    const least = top + 3 * ROW_HEIGHT - scroller.clientHeight;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, least), top - ROW_HEIGHT);
    this.redraw();
  }

  // Where a node is to be looked for, or "" if it can be seen.
  whereIs(node) {
    const y = node.depth * ROW_HEIGHT - this.scroller.scrollTop;
    const width = (node.weight / this.focus.weight) * this.scroller.clientWidth;
    return y < 0 ? "above" : y + ROW_HEIGHT > this.scroller.clientHeight ? "below"
      : width < 2 * NARROWEST_FRAME ? "narrow" : "";
  }

  moveUp() {
    const {parent} = this.selected;
    if (parent && parent.depth < this.focus.depth) this.onChoose(parent);
    else if (parent) this.select(parent);
  }

  moveDown() {
    this.select(this.tree.childrenOf(this.selected)[0] ?? this.selected);
  }

  moveAcross(step) {
    this.select(this.beside(this.selected, step) ?? this.selected);
  }

  // The next node in the same row and inside the zoom, to the right (1) or to the left (-1).
  beside(node, step) {
    if (node.depth <= this.focus.depth) return null;
    const siblings = node.parent.children;
    let found = siblings[siblings.indexOf(node) + step];
    for (let uncle = node.parent; !found && (uncle = this.beside(uncle, step)); )
      found = this.tree.childrenOf(uncle).at(step > 0 ? 0 : -1);
    return found;
  }
}
