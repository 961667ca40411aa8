/** A fresh copy of the page's `<template>` with this id. */
export function fromTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

/** Writes only a change, since a screen reader announces every write to a live region. */
export function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

/** Shows a state as a word, and as a colour. */
export function setBadge(element, state) {
  setText(element, state);
  element.dataset.state = state;
}
