// A test that this machine can't run is skipped, with the reason in the report. In CI it fails, or a green run there
// would prove less than it seems to.

/**
 * The value for a test's `skip` option.
 * @param {string | false} reason Why the test can't run here, or false if it can.
 */
export function skipOutsideCi(reason) {
  if (reason && process.env.CI === "true") throw new Error(`with CI=true, no test may be skipped: ${reason}`);
  return reason;
}
