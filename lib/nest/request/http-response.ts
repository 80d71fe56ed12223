import type { IncomingMessage, ServerResponse } from 'node:http';
import type { ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';

/** Express hands out Node's own objects, and Fastify wraps them. */
export function rawOf<Raw>(value: Raw & { raw?: Raw }): Raw {
  return value.raw ?? value;
}

/** Follows one response to its end. It adds no listener until someone asks. */
export class HttpResponse {
  private readonly socket: Socket | undefined;
  /** Set over HTTP/2. */
  private readonly stream: ServerHttp2Stream | undefined = undefined;

  constructor(
    request: IncomingMessage,
    private readonly response: ServerResponse,
  ) {
    this.socket = request.socket;
    if (request.httpVersionMajor === 2) this.stream = Reflect.get(response, 'stream');
  }

  get isClosed(): boolean {
    return this.response.destroyed || !!this.socket?.destroyed;
  }

  get isComplete(): boolean {
    const { response, stream } = this;
    // Over HTTP/2, a response counts as finished once its stream has closed, for whatever reason.
    return stream ? response.writableEnded && !stream.aborted : response.writableFinished;
  }

  /** Whether the client left before it had the whole reply. */
  get isAbandoned(): boolean {
    return this.isClosed && !this.isComplete;
  }

  /** Whether the reply has begun, and may go on for ever. */
  get isUnderWay(): boolean {
    return this.response.headersSent && !this.isClosed;
  }

  /** Neither the request's `close` nor its signal will do: both fire on a healthy POST. */
  onceClosed(listener: () => void): void {
    const { response, socket, stream } = this;
    // The response to a HEAD does not close with its stream.
    if (stream) return void stream.once('close', listener);
    // A pipelined response that is queued behind others does not close with its connection.
    const queuedOn = response.socket ? undefined : socket?.setMaxListeners(0);
    const onClose = () => {
      queuedOn?.off('close', onClose);
      listener();
    };
    queuedOn?.once('close', onClose);
    response.once('close', onClose);
  }

  /** Lets an error reply out first. A kept-alive connection would stall the server's close. */
  cut(): void {
    if (!this.isClosed) setImmediate(() => this.socket?.destroy());
  }
}
