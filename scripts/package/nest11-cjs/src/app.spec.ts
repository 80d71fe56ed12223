import { expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { assertNoLeases, overridePoolFactory } from 'nestjs-pool/testing';
import { AppModule } from './app.module';

it('serves a pooled request from a factory that the test swapped in', async () => {
  const builder = Test.createTestingModule({ imports: [AppModule] });
  overridePoolFactory(builder, 'counter', { create: () => ({ next: () => 7 }) });
  const app = (await builder.compile()).createNestApplication();
  await app.listen(0, '127.0.0.1');
  try {
    expect(await (await fetch(await app.getUrl())).text()).toBe('[7,7]');
    assertNoLeases(app);
  } finally {
    await app.close();
  }
});
