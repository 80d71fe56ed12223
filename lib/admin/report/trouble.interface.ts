export interface Trouble {
  kind: 'closed' | 'backend' | 'paused' | 'queue' | 'failures' | 'budget' | 'replicas';
  /** The pool cannot serve. */
  isDown: boolean;
  title: string;
  detail: string;
}
