/**
 * How to reach a driver. Each driver has a `.cts` file of this shape, because a literal `require()`
 * is the one form that is lazy, that bundlers follow and that OpenTelemetry's hooks see.
 */
export interface DriverSource {
  load(): unknown;
  /** `undefined` if the driver is missing, or does not export its package.json. */
  version(): string | undefined;
}

/** An optional peer dependency, loaded on first use. */
export class Driver<T> {
  private loaded?: T;

  constructor(
    private readonly name: string,
    private readonly oldest: string,
    private readonly source: DriverSource,
  ) {}

  /** Whether the installed release is `version` or later. One that does not say counts as new. */
  isAtLeast(version: string): boolean {
    const installed = this.source.version() ?? version;
    return installed.localeCompare(version, 'en', { numeric: true }) >= 0;
  }

  /** Refuses a release that is too old, without loading it. A factory calls this as it is made. */
  checkVersion(): void {
    const { name, oldest } = this;
    if (this.isAtLeast(oldest)) return;
    throw new Error(
      `nestjs-pool needs ${name} ${oldest} or later, but ${this.source.version()} is installed. Upgrade it with: npm install ${name}@latest`,
    );
  }

  load(): T {
    if (this.loaded) return this.loaded;
    this.checkVersion();
    try {
      return (this.loaded = this.source.load() as T);
    } catch (cause) {
      if (!this.isMissing(cause as NodeJS.ErrnoException)) throw cause;
      throw new Error(
        `This part of nestjs-pool needs the "${this.name}" package. Install it with: npm install ${this.name}`,
        { cause },
      );
    }
  }

  /** A driver that is installed but lacks a module of its own fails with the same code. */
  private isMissing({ code, message }: NodeJS.ErrnoException): boolean {
    return code === 'MODULE_NOT_FOUND' && message.includes(`'${this.name}'`);
  }
}
