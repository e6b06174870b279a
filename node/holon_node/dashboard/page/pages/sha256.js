// SHA-256 (FIPS 180-4), a part at a time. `crypto.subtle` is missing on plain HTTP, and wants a file whole.

const BLOCK_BYTES = 64;

const primes = [];
for (let number = 2; primes.length < 64; number++)
  if (primes.every((each) => number % each)) primes.push(number);
const fraction = (root) => ((root % 1) * 2 ** 32) | 0;
const ROUNDS = Int32Array.from(primes, (each) => fraction(Math.cbrt(each)));
const START = Int32Array.from(primes.slice(0, 8), (each) => fraction(Math.sqrt(each)));

const turn = (word, by) => (word >>> by) | (word << (32 - by));

function absorb(state, bytes) {
  const [view, words] = [new DataView(bytes.buffer, bytes.byteOffset), new Int32Array(64)];
  for (let at = 0; at + BLOCK_BYTES <= bytes.length; at += BLOCK_BYTES) {
    for (let place = 0; place < 16; place++) words[place] = view.getInt32(at + 4 * place);
    for (let place = 16; place < 64; place++) {
      const far = words[place - 15];
      const near = words[place - 2];
      const mixed =
        (turn(far, 7) ^ turn(far, 18) ^ (far >>> 3)) + (turn(near, 17) ^ turn(near, 19) ^ (near >>> 10));
      words[place] = words[place - 16] + words[place - 7] + mixed;
    }
    let [a, b, c, d, e, f, g, h] = state;
    for (let place = 0; place < 64; place++) {
      const chosen = (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g));
      const first = (h + chosen + ROUNDS[place] + words[place]) | 0;
      const second = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      h = g;
      g = f;
      f = e;
      e = (d + first) | 0;
      d = c;
      c = b;
      b = a;
      a = (first + second) | 0;
    }
    [a, b, c, d, e, f, g, h].forEach((word, place) => (state[place] += word));
  }
}

/** `parts` gives arrays of bytes. The length of each but the last must be a multiple of 64. */
export async function sha256(parts) {
  const state = START.slice();
  let [length, rest] = [0, new Uint8Array()];
  for await (const part of parts) {
    absorb(state, part);
    length += part.length;
    rest = part.subarray(part.length - (part.length % BLOCK_BYTES));
  }
  const ending = new Uint8Array(rest.length < BLOCK_BYTES - 8 ? BLOCK_BYTES : 2 * BLOCK_BYTES);
  ending.set([...rest, 0x80]);
  new DataView(ending.buffer).setBigUint64(ending.length - 8, BigInt(length) * 8n);
  absorb(state, ending);
  return [...state].map((word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
}
