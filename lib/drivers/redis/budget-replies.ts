/** Redis has worded these in several ways, and before 7.0 it put the script's name first. */
const REFUSALS = [
  /^(WRONGPASS|NOAUTH|NOPERM|DENIED)\b/,
  /^ERR (invalid password|DB index|SELECT is not allowed|unknown command|The user)/,
  /^ERR .*(ACL failure in script|NOPERM|The user executing the script)/,
  /^ERR .*Unknown (\w+ )?command called from/,
];

/** Whether Redis itself said this, as against a connection that failed. */
export function isReply(error: unknown): error is Error {
  return (error as Error | undefined)?.name === 'ReplyError';
}

/** Whether it means wrong settings rather than an outage. */
export function isRefusal({ message }: Error): boolean {
  return REFUSALS.some((pattern) => pattern.test(message));
}

/** Whether another node of a cluster may do better. One that is cut off thinks that all are down. */
export function isNodeFault(error: unknown): boolean {
  return !isReply(error) || error.message.startsWith('CLUSTERDOWN');
}
