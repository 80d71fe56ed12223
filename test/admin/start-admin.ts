import { VersioningType } from '@nestjs/common';
import helmet from 'helmet';
import { PoolAdminModule, type PoolAdminOptions } from 'nestjs-pool/admin';
import { startApp } from '../nest/start-app.js';

export const PAGE = '/api/admin/pools';

type Setup = Parameters<typeof startApp>[1] & { admin?: Partial<PoolAdminOptions> };

/** An app as many are: with a global prefix, a default version and helmet. */
export async function startAdmin(
  adapter: Parameters<typeof startApp>[0],
  { admin, imports = [], ...setup }: Setup = {},
  prepare?: Parameters<typeof startApp>[2],
) {
  const options = { path: 'admin/pools', guards: [], allowChanges: true, ...admin };
  const started = await startApp(
    adapter,
    { ...setup, imports: [...imports, PoolAdminModule.register(options)] },
    (app) => {
      app
        .setGlobalPrefix('api')
        .enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
      app.use(helmet());
      return prepare?.(app);
    },
  );
  const state = async () => JSON.parse((await started.get(`${PAGE}/state`)).text);
  async function change(query: object, headers: object = { origin: started.url }) {
    const search = new URLSearchParams({
      replica: (await state()).replica.id,
      pool: '0',
      ...query,
    });
    const options = { method: 'POST', headers: { ...headers } };
    const { status, text } = await started.get(`${PAGE}/changes?${search.toString()}`, options);
    return { status, message: JSON.parse(text).message };
  }
  return { ...started, state, change };
}
