/** A budget that grants its pool `held` permits, and whose status the test sets. */
export function fakeBudget(given: object = {}) {
  const status = {
    name: 'shop',
    maxTotal: 6,
    held: 6,
    total: 6,
    reachable: true,
    members: [],
    ...given,
  };
  let member: any;
  return {
    join(pool: any) {
      (member = pool).setPermits(status.held);
      const done = async () => {};
      return { usageChanged() {}, refresh: done, leave: done, status: () => ({ ...status }) };
    },
    set(changes: object) {
      member.setPermits(Object.assign(status, changes).held);
    },
  };
}
