/** Bytes, or a command, that break the rule with this label. */
export class Breach extends Error {
  constructor(rule, message) {
    super(`${rule}: ${message}`);
    this.rule = rule;
  }
}

export function demand(condition, rule, message) {
  if (!condition) throw new Breach(rule, message);
}

/** The result of `read`, or undefined if what it reads breaks a rule. Our own bugs still throw. */
export function attempt(read) {
  try {
    return read();
  } catch (error) {
    if (error instanceof Breach) return undefined;
    throw error;
  }
}
