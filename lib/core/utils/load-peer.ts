const NOT_FOUND_CODES: unknown[] = ['ERR_MODULE_NOT_FOUND', 'MODULE_NOT_FOUND'];

/** Runs `() => import(...)` for an optional peer, and says what to install if it is missing. */
export async function loadPeer<T>(importer: () => Promise<T>, packageName: string): Promise<T> {
  try {
    return await importer();
  } catch (cause) {
    if (!isMissing(cause as NodeJS.ErrnoException, packageName)) throw cause;
    throw new Error(
      `This part of nestjs-pool needs the "${packageName}" package. Install it with: npm install ${packageName}`,
      { cause },
    );
  }
}

/** A peer that is installed but lacks a module of its own fails with the same codes. */
function isMissing({ code, message }: NodeJS.ErrnoException, packageName: string): boolean {
  return (
    NOT_FOUND_CODES.includes(code) &&
    (message.includes(`'${packageName}'`) || message.includes(`'${packageName}/`))
  );
}
