// libp2p needs this, and Node 20 lacks it.
Promise.withResolvers ??= function withResolvers() {
  const settlers = {};
  const promise = new Promise((resolve, reject) => Object.assign(settlers, { resolve, reject }));
  return { promise, ...settlers };
};
