/** What `runtime.js` gives to an extension. */
interface Kit {
  /** The model's code. */
  main(): Promise<unknown>;
  input: any;
  /** Sends a request to the plugin's `Dispatch`. */
  ask(name: string, value: unknown): Promise<unknown>;
  tell(message: object): void;
  /** A value as `console.log` prints it. */
  show(value: unknown): string;
  /** An object with a function for each tool. */
  tools(names: string[]): object;
}

/** Sets up the globals of one kind of program, and gives its result. */
type Extension = (kit: Kit) => Promise<unknown>;
