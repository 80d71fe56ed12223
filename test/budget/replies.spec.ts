import { describe, expect, it } from '@jest/globals';
import { isRefusal } from '../../lib/drivers/redis/budget-replies.js';

describe("a reply to a budget's report", () => {
  const inScript = 'ERR Error running script (call to f_0a1b): @user_script:3: @user_script: 3:';

  it.each([
    `${inScript} The user executing the script can't run this command or subcommand`,
    `${inScript} Unknown Redis command called from Lua script`,
    "ERR The user executing the script can't run this command or subcommand",
    "ERR ACL failure in script: User app has no permissions to run the 'time' command",
    'ERR ACL failure in script: No permissions to access a key',
    'ERR Unknown Redis command called from script',
    'ERR Unknown command called from script',
    'ERR SELECT is not allowed in cluster mode',
    'DENIED Redis is running in protected mode',
    'NOPERM No permissions to access a key',
  ])('means wrong settings: %s', (message) => {
    expect(isRefusal(new Error(message))).toBe(true);
  });

  it.each([
    `${inScript} -READONLY You can't write against a read only replica.`,
    "OOM command not allowed when used memory > 'maxmemory'.",
    'CLUSTERDOWN The cluster is down',
    'LOADING Redis is loading the dataset in memory',
    'ERR max number of clients reached',
    'STALE report',
  ])('means an outage: %s', (message) => {
    expect(isRefusal(new Error(message))).toBe(false);
  });
});
