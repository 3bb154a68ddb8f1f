// Elements. Preact makes a text node of each string, so no data is ever read as markup.

import { h, isValidElement } from "./vendor/preact.js";

/**
 * @param {string} selector A tag and its classes, as in `span.muted.small`.
 * @param {...(Child | Record<string, unknown>)} rest Perhaps its attributes, and then its children.
 * @returns {Child}
 */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const [first] = rest;
  const hasAttributes =
    typeof first === "object" && first !== null && !Array.isArray(first) && !isValidElement(first);
  const attributes = /** @type {Record<string, unknown>} */ (hasAttributes ? rest.shift() : {});
  const names = [...classes, attributes.class].filter(Boolean).join(" ");
  return h(tag, { ...attributes, class: names || undefined }, .../** @type {Child[]} */ (rest));
}
