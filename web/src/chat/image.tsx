// A session's images. An <img> cannot send the token, so they are fetched first.

import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { getBlob, path } from "../api/client";
import type { Block } from "../api/types";
import { conversation } from "../state/conversation";
import { t } from "../text/translate";
import { Modal, close, show } from "../ui/dialog";

export function Images({ content }: { content: Block[] }): JSX.Element | null {
  const ids = content.flatMap((block) => (block.type === "image" ? block.attachment.attachmentId : []));
  return ids.length > 0 ? (
    <div class="images">
      {ids.map((id) => (
        <Attachment key={id} id={id} />
      ))}
    </div>
  ) : null;
}

function Attachment({ id }: { id: string }): JSX.Element {
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    const made = getBlob(conversation.value?.at(path`/attachments/${id}`) ?? "").then((blob) =>
      URL.createObjectURL(blob),
    );
    made.then(setUrl, () => undefined);
    return () =>
      void made.then(
        (url) => URL.revokeObjectURL(url),
        () => undefined,
      );
  }, [id]);
  const enlarged = (
    <Modal label={t("Image")} class="lightbox">
      <img src={url} alt="" onClick={close} />
    </Modal>
  );
  return (
    <button type="button" class="thumbnail" aria-label={t("Image")} onClick={() => show(enlarged)}>
      {url && <img src={url} alt="" />}
    </button>
  );
}
