// Reads a pprof file into the form that flame.c describes. The numbers are profile.proto's fields.
"use strict";

const LARGEST_FILE = 256 * 2 ** 20;

class Message {
  constructor(bytes = new Uint8Array()) {
    this.fields = [];
    for (const reader = {bytes, at: 0}; reader.at < bytes.length; ) {
      const tag = Message.readNumber(reader);
      let value = Message.readNumber(reader);
      if (tag % 8 === 2 && value >= 0) value = bytes.subarray(reader.at, (reader.at += value));
      else if (tag % 8 !== 0) throw new Error("malformed");
      if (reader.at > bytes.length || tag < 8 || tag > 8000) throw new Error("malformed");
      (this.fields[tag >> 3] ??= []).push(value);
    }
  }

  // A negative number takes ten bytes, and is read as the complement of its bits.
  static readNumber(reader) {
    let [value, complement, size] = [0, 0, 0];
    for (let byte = 128; byte >= 128 && size < 10; size++) {
      byte = reader.bytes[reader.at++] ?? 0;
      value += (byte & 127) * 128 ** size;
      complement += size < 9 ? (~byte & 127) * 128 ** size : 0;
    }
    return size < 10 ? value : -complement - 1;
  }

  number(field) {
    return this.numbers(field).at(-1) ?? 0;
  }

  numbers(field) {
    return (this.fields[field] ?? []).flatMap(bytes => {
      if (typeof bytes === "number") return bytes;
      const packed = [];
      for (const reader = {bytes, at: 0}; reader.at < bytes.length; )
        packed.push(Message.readNumber(reader));
      return packed;
    });
  }

  messages(field) {
    return (this.fields[field] ?? []).map(bytes => new Message(bytes));
  }
}

// As pprof does, cuts a stack of [mapping, name, file, line] at the outermost name that matches.
function dropFrames(stack, isDropped) {
  const first = stack.findIndex(([, name]) => !isDropped[name]);
  const cut = first < 0 ? -1 : stack.findIndex(([, name], at) => at > first && isDropped[name]);
  return cut < 0 ? stack : stack.slice(0, cut);
}

// With `keepsAllFrames`, the file's own `drop_frames` is not applied.
function readPprof(bytes, keepsAllFrames) {
  const profile = new Message(bytes);
  const decoder = new TextDecoder();
  const strings = (profile.fields[6] ?? []).map(text => decoder.decode(text));
  const types = profile.messages(1).map(type => [type.number(1), type.number(2)]);
  if (!types.length || strings[0] !== "") throw new Error("malformed");
  const byNumber = (field, read) =>
    new Map(profile.messages(field).map((entry, index) => [entry.number(1), read(entry, index)]));
  const mappings = byNumber(3, (_, index) => index + 1);
  const functions = byNumber(5, entry => [entry.number(2), entry.number(4)]);
  const locations = [];
  const lines = byNumber(4, location => {
    const mapping = mappings.get(location.number(2)) ?? 0;
    const found = location.messages(4).reverse().map(line =>
      [mapping, ...functions.get(line.number(1)), line.number(2)]);
    return (found.length ? found : [[mapping, 0, 0, 0]]).map(line => [...line, locations.push(line)]);
  });
  const comments = profile.numbers(13).map(index => strings[index]);
  const pattern = keepsAllFrames ? "" : strings[profile.number(7)];
  if (keepsAllFrames && profile.number(7)) comments.push(WHOLE_STACKS);
  const dropped = new RegExp(`^(?:${pattern})$`);
  const beforeParameters = /^(?:\(anonymous namespace\)|operator\(\)|[^(])*/;
  const isDropped = strings.map(name => pattern && dropped.test(name.match(beforeParameters)[0]));

  const [thinned, idle] = [[], []];
  const samples = profile.messages(2).map((sample, index) => {
    const labels = new Map(sample.messages(3).map(label => [strings[label.number(1)], label]));
    const stack = dropFrames(sample.numbers(1).reverse().flatMap(id => lines.get(id)), isDropped);
    const values = sample.numbers(2);
    if (labels.has("one_in")) thinned.push([index, labels.get("one_in").number(3)]);
    if (labels.has("idle")) idle.push(index);
    return [labels.get("thread")?.number(2) ?? 0, labels.get("process")?.number(2) ?? 0,
      labels.get("pid")?.number(3) ?? 0, ...types.map((_, column) => values[column] ?? 0),
      0, ...stack.map(line => line.at(-1))];
  });
  return {
    types, locations, samples, thinned, comments,
    idle: idle.length || comments.some(comment => comment.includes("idle=on")) ? idle : undefined,
    mappings: [0, ...profile.messages(3).map(mapping => mapping.number(5))],
    strings: strings.slice(1).map(text => text.trimStart()),
    timeMillis: profile.number(9) / 1e6,
    durationNanos: profile.number(10),
    period: profile.number(12),
  };
}

// The data of a flame graph's page, whether served or saved.
function readPage(text) {
  const opening = '<script type="application/json" id=' + '"data">';
  const start = text.lastIndexOf(opening) + opening.length;
  return JSON.parse(text.slice(start, text.indexOf("</", start)));
}

async function readBytes(stream) {
  const parts = [];
  let size = 0;
  for (const reader = stream.getReader(); size <= LARGEST_FILE; size += parts.at(-1).length) {
    const {value, done} = await reader.read();
    if (done) return new Uint8Array(await new Blob(parts).arrayBuffer());
    parts.push(value);
  }
  throw new RangeError("too large");
}

// A pprof file, compressed or not, or a saved page.
async function readFile(file, keepsAllFrames) {
  try {
    const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
    const isCompressed = first === 0x1f && second === 0x8b;
    const bytes = await readBytes(
      isCompressed ? file.stream().pipeThrough(new DecompressionStream("gzip")) : file.stream());
    const isPage = String.fromCharCode(...bytes.subarray(0, 2)) === "<!";
    const data = isPage ? readPage(new TextDecoder().decode(bytes)) : readPprof(bytes, keepsAllFrames);
    return data.samples.length >= 0 && data;
  } catch (error) {
    throw new Error(error.message === "too large" ? `${file.name} is over 256 MiB when unpacked.`
      : `${file.name} is neither a whole pprof profile nor a saved flame graph.`);
  }
}
