// Messages of any size or depth. The large ones come in pieces, so that their sender never holds one.

export const MIB = 1 << 20;

/** Stands in a string for the padding. */
export const PAD = "<pad>";

const BLOCK = Buffer.alloc(MIB, "x");

/**
 * The JSON of `message`, with its `PAD` grown until the whole has exactly `bytes`.
 * @param {object} message
 * @param {number} bytes
 * @returns {Generator<Buffer>}
 */
export function* padded(message, bytes) {
  const [head = "", tail = ""] = JSON.stringify(message).split(PAD);
  yield Buffer.from(head);
  for (let left = bytes - Buffer.byteLength(head + tail); left > 0; left -= MIB) {
    yield left < MIB ? BLOCK.subarray(0, left) : BLOCK;
  }
  yield Buffer.from(tail);
}

/**
 * The JSON of `message`, with arrays that nest `depth` deep in place of the string `PAD`.
 * @param {object} message
 * @param {number} depth
 */
export function nested(message, depth) {
  return JSON.stringify(message).replace(`"${PAD}"`, "[".repeat(depth) + "]".repeat(depth));
}

/**
 * Writes no faster than the reader reads, and gives up when the stream closes.
 * @param {import("node:stream").Writable} stream
 * @param {Iterable<Buffer | string>} pieces
 */
export async function pour(stream, pieces) {
  for (const piece of pieces) {
    if (stream.destroyed) return;
    const { promise, resolve } = Promise.withResolvers();
    stream.once("close", resolve).write(piece, resolve);
    await promise;
    stream.off("close", resolve);
  }
}
