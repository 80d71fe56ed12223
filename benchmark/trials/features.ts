import { type AbandonedConfig, GenericObjectPool } from 'nestjs-pool/core';
import { rateOf } from '../measure.js';

const factory = { create: () => ({ work: () => 1 }), destroy() {} };

/** A borrow, one call and a return. */
export default function (abandoned: AbandonedConfig | null) {
  const pool = new GenericObjectPool(factory, {}, abandoned);
  return rateOf(1, async (more) => {
    while (more()) {
      const lease = await pool.borrow();
      lease.value.work();
      void lease.release();
    }
  });
}
