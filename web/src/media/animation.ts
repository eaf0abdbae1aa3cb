/** The frames of a GIF, which a video element does not play. */

import { bytesOf } from "./file.js";
import type { Frames } from "./video.js";

/** What browsers give a frame that states no delay. */
const DEFAULT_MICROSECONDS = 100_000;

/** The file stays open until `closing` aborts. */
export async function openAnimation(file: Blob, closing: AbortSignal): Promise<Frames> {
  if (typeof ImageDecoder === "undefined") throw new Error("it has no ImageDecoder for a GIF");
  const data = await bytesOf(file);
  closing.throwIfAborted();
  const decoder = new ImageDecoder({ data, type: "image/gif" });
  closing.addEventListener("abort", () => decoder.close());
  await Promise.all([decoder.tracks.ready, decoder.completed]);

  const count = decoder.tracks.selectedTrack?.frameCount ?? 0;
  if (count === 0) throw new Error("it has no frames");
  let [microseconds, width, height] = [0, 0, 0];
  for (let frameIndex = 0; frameIndex < count; frameIndex++) {
    const { image } = await decoder.decode({ frameIndex });
    microseconds += image.duration || DEFAULT_MICROSECONDS;
    [width, height] = [image.displayWidth, image.displayHeight];
    image.close();
  }
  return {
    width,
    height,
    count,
    fps: (count * 1e6) / microseconds,
    async at(frameIndex) {
      const { image } = await decoder.decode({ frameIndex });
      return createImageBitmap(image).finally(() => image.close());
    },
  };
}
