// How old an envelope is, by the link's clocks.

/** AGE-EXPIRED. Undefined if the sender gave no `at`. */
export function ageOf(at, now, lead) {
  return at === undefined ? undefined : Math.max(0, now + lead - at);
}

/** AGE-EXPIRED */
export function hasExpired({ lifetime, body }, age) {
  return lifetime !== undefined && (body === undefined || age === undefined || age >= lifetime);
}

/** AGE-SHIFT: what to add to a time in this header to read it on our wall clock. */
export function shiftOf({ time }, age, skew) {
  const shift = age === undefined ? -skew : Date.now() - age - time;
  return Math.abs(shift) < 2000 ? 0 : shift;
}
