import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

export const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));

const COMMAND_TIMEOUT_MILLIS = 20 * 60_000;

/** Returns what the command printed, and throws it if the command fails. */
export function run(cwd, command, ...args) {
  const options = { cwd, encoding: 'utf8', timeout: COMMAND_TIMEOUT_MILLIS };
  const { status, stdout, stderr, error } = spawnSync(command, args, options);
  if (status === 0) return stdout.trim();
  throw error ?? new Error(`${command} ${args.join(' ')} failed in ${cwd}:\n${stdout}${stderr}`);
}

export function install(app, ...packages) {
  run(app, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...packages);
}

/** Does the work when it is first needed, so that a part of the check pays only for itself. */
export function lazy(make) {
  let made, failure;
  return () => {
    try {
      if (!failure) return (made ??= make());
    } catch (error) {
      failure = error;
    }
    throw failure;
  };
}

/** A folder outside the checkout, where nothing finds the checkout's node_modules by accident. */
export class Workspace {
  folder = mkdtempSync(join(tmpdir(), 'nestjs-pool-'));
  #source = join(this.folder, 'source');

  /** Commits a copy of the working tree, so that uncommitted changes are checked too. */
  gitUrl = lazy(() => {
    const files = run(CHECKOUT, 'git', 'ls-files', '-z', '-co', '--exclude-standard').split('\0');
    for (const file of files.filter((file) => file && existsSync(join(CHECKOUT, file)))) {
      cpSync(join(CHECKOUT, file), join(this.#source, file));
    }
    const author = ['-c', 'user.name=check', '-c', 'user.email=check@localhost'];
    run(this.#source, 'git', 'init');
    run(this.#source, 'git', 'add', '.');
    run(this.#source, 'git', ...author, 'commit', '--no-gpg-sign', '-m', 'Copy the working tree');
    return `git+${pathToFileURL(this.#source).href}`;
  });

  /** Packs that copy. It has no dist/, so `npm pack` has to build one. */
  tarball = lazy(() => {
    this.gitUrl();
    symlinkSync(join(CHECKOUT, 'node_modules'), join(this.#source, 'node_modules'));
    const printed = run(this.#source, 'npm', 'pack', '--pack-destination', this.folder);
    return join(this.folder, printed.split('\n').at(-1));
  });

  makeFolder(name) {
    return mkdtempSync(join(this.folder, `${name}-`));
  }

  /** Makes a new app of the given kind, and installs the package into it from `origin`. */
  makeApp(kind, origin) {
    const app = this.makeFolder(kind);
    for (const part of ['app', kind]) {
      cpSync(new URL(part, import.meta.url), app, { recursive: true });
    }
    install(app, origin);
    return app;
  }

  remove() {
    rmSync(this.folder, { recursive: true });
  }
}
