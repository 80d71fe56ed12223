const POLL_MILLIS = 1000;
const ANSWER_MILLIS = 5000;
/** Without an answer for this long, the figures are not called live. */
export const STALE_MILLIS = 3000;
/** Behind a load balancer, an instance answers only some of the polls. */
const INSTANCE_GONE_MILLIS = 15_000;

export const urlOf = (route) => new URL(`../${route}`, import.meta.url);

/** Polls the app, and keeps to one instance although several may answer. */
export class Feed {
  /** The latest `{ state, at }` of each instance, by its id. */
  instances = new Map();
  shownId;
  /** Why the last poll failed. */
  problem;

  constructor(onChange) {
    this.onChange = onChange;
  }

  get shown() {
    return this.instances.get(this.shownId);
  }

  show(id) {
    this.shownId = id;
    this.onChange();
  }

  async run() {
    for (;;) {
      if (!document.hidden) await this.poll();
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLIS));
    }
  }

  async poll() {
    try {
      const response = await fetch(urlOf('state'), { signal: AbortSignal.timeout(ANSWER_MILLIS) });
      if (response.ok && !response.redirected) this.receive(await response.json());
      else if (response.redirected || [401, 403].includes(response.status)) {
        this.problem = 'The app refuses this page. Reload it to sign in again.';
      } else this.problem = `The app answers with status ${response.status}.`;
    } catch (error) {
      this.problem =
        error.name === 'TimeoutError'
          ? 'The app does not answer. Its event loop may be blocked.'
          : 'The app cannot be reached.';
    }
    this.onChange();
  }

  receive(state) {
    const at = performance.now();
    const { shown } = this;
    const { id, host, uptimeMillis } = state.replica;
    const isRestart = shown?.state.replica.host === host && uptimeMillis < at - shown.at;
    if (id !== this.shownId && (this.problem || isRestart)) this.instances.delete(this.shownId);
    this.instances.set(id, { state, at });
    for (const [each, heard] of this.instances) {
      if (at - heard.at > INSTANCE_GONE_MILLIS) this.instances.delete(each);
    }
    if (!this.shown) this.shownId = id;
    this.problem = undefined;
  }
}
