/** Follows a growing answer, unless the visitor has scrolled up from it. */

import { byId } from "./dom.js";

const NEAR_PIXELS = 32;

const scroller = byId("scroller", HTMLElement);

let isFollowing = true;

export function scrollToEnd(): void {
  isFollowing = true;
  scroller.scrollTop = scroller.scrollHeight;
}

export function keepToEnd(content: HTMLElement): void {
  let before = 0;
  scroller.addEventListener("scroll", () => {
    const { scrollTop, scrollHeight, clientHeight } = scroller;
    if (scrollHeight - scrollTop - clientHeight < NEAR_PIXELS) isFollowing = true;
    else if (scrollTop < before) isFollowing = false;
    before = scrollTop;
  });
  const observer = new ResizeObserver(() => isFollowing && !content.hidden && scrollToEnd());
  observer.observe(content);
  observer.observe(scroller);
}
