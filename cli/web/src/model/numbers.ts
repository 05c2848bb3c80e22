export type Column = ArrayLike<number> & Iterable<number>;

export function add(column: Float64Array, at: number, amount = 0): void {
  column[at] = (column[at] ?? 0) + amount;
}

export function sum(column: Iterable<number> = []): number {
  let total = 0;
  for (const value of column) total += value;
  return total;
}

export function highest(column: Iterable<number>): number {
  let most = 0;
  for (const value of column) most = Math.max(most, value);
  return most;
}

export function entry<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

/** Keeps the latest result for as long as its inputs stay the same. */
export function remembered<T>(): (inputs: unknown[], compute: () => T) => T {
  let last: { inputs: unknown[]; result: T } | undefined;
  return (inputs, compute) => {
    if (!last?.inputs.every((input, at) => input === inputs[at])) last = { inputs, result: compute() };
    return last.result;
  };
}
