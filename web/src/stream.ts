/** An answer's text as an async iterable. */

import { handled } from "./abort.js";
import type { Answer, AnswerStream } from "./types.js";

/** `start` begins the answer, and is given where its pieces go and the signal that says that the reader has left. */
export function streamOf(start: (onText: (text: string) => void, left: AbortSignal) => Promise<Answer>): AnswerStream {
  const pieces: string[] = [];
  const leaving = new AbortController();
  let change = Promise.withResolvers<void>();
  let isOver = false;

  const onText = (text: string) => {
    pieces.push(text);
    change.resolve();
    change = Promise.withResolvers();
  };
  const answer = handled(
    start(onText, leaving.signal).finally(() => {
      isOver = true;
      change.resolve();
    }),
  );

  async function* read(): AsyncGenerator<string, undefined> {
    try {
      for (let at = 0; at < pieces.length || !isOver; ) {
        const piece = pieces[at];
        if (piece === undefined) {
          await change.promise;
        } else {
          at++;
          yield piece;
        }
      }
      await answer;
    } finally {
      leaving.abort();
    }
  }
  return { answer, [Symbol.asyncIterator]: read };
}
