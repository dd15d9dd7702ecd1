// Data that a component fetches for itself.

import { useEffect, useState } from "preact/hooks";
import { get } from "../api/client";
import { describe } from "../state/notices";

interface Loaded<T> {
  value?: T;
  problem?: string;
}

/** Fetches again when the path or `version` changes, and keeps the last answer meanwhile. No path, no answer. */
export function useGet<T>(to: string | undefined, version?: unknown, delayMs = 0): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  useEffect(() => {
    if (to === undefined) return setLoaded({});
    const stop = new AbortController();
    const load = () =>
      get<T>(to, stop.signal).then(
        (value) => setLoaded({ value }),
        (error: unknown) => stop.signal.aborted || setLoaded(({ value }) => ({ value, problem: describe(error) })),
      );
    const timer = setTimeout(() => void load(), delayMs);
    return () => (clearTimeout(timer), stop.abort());
  }, [to, version]);
  return loaded;
}

/** A number that grows at each interval, for as long as `active`. */
export function useTick(ms: number, active = true): number {
  const [tick, setTick] = useState(0);
  useEffect(() => {
    const timer = active ? setInterval(() => document.hidden || setTick((last) => last + 1), ms) : undefined;
    return () => clearInterval(timer);
  }, [ms, active]);
  return tick;
}
