// Boa 0.22 takes quadratic time to go through a long string: a search from an offset walks there from the start, and
// each match of a regular expression copies the whole string unless it is UTF-16. These give the same results.
(() => {
  const LONG = 1024;
  /** @param {unknown} text @returns {text is string} */
  const isLong = (text) => typeof text === "string" && text.length > LONG;

  /** @type {(owner: any, name: string | symbol, mend: (native: Function) => Function) => void} */
  const replace = (owner, name, mend) => void (owner[name] = mend(owner[name]));

  for (const name of [Symbol.match, Symbol.matchAll, Symbol.replace, Symbol.split]) {
    replace(RegExp.prototype, name, (native) =>
      /** @this {RegExp} @param {unknown} text @param {unknown} more */
      function (text, more) {
        return native.call(this, isLong(text) ? `\u0100${text}`.slice(1) : text, more);
      },
    );
  }

  replace(String.prototype, "split", (native) =>
    /** @this {unknown} @param {unknown} separator @param {unknown} limit */
    function (separator, limit) {
      "use strict";
      if (!isLong(this) || typeof separator !== "string" || !separator || limit !== undefined) {
        return native.call(this, separator, limit);
      }
      const parts = [];
      for (let text = this, at = 0; at >= 0; text = text.slice(at + separator.length)) {
        at = text.indexOf(separator);
        parts.push(at < 0 ? text : text.slice(0, at));
      }
      return parts;
    },
  );

  replace(String.prototype, "replaceAll", (native) =>
    /** @this {unknown} @param {unknown} old @param {unknown} fresh */
    function (old, fresh) {
      "use strict";
      const literal = typeof old === "string" && old && typeof fresh === "string" && !fresh.includes("$");
      return literal && isLong(this) ? this.split(old).join(fresh) : native.call(this, old, fresh);
    },
  );
})();
