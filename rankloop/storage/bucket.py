"""The bucket at RANKLOOP_STORAGE_URL. boto3 reads its address and keys from the usual AWS_ variables."""

import io
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import urlsplit

from django.conf import settings

from rankloop.errors import Refused, Unreachable


@cache
def _open(url: str) -> Any:
    from botocore.config import Config  # slow to import
    from storages.backends.s3 import S3Storage

    if (parts := urlsplit(url)).scheme != "s3" or not parts.hostname or parts.username or parts.query:
        raise Refused("RANKLOOP_STORAGE_URL looks like s3://bucket/prefix; the server and keys go in AWS_ variables.")
    limits = Config(connect_timeout=5, read_timeout=60, retries={"mode": "standard"})
    return S3Storage(bucket_name=parts.netloc, location=parts.path.strip("/"), client_config=limits)


@contextmanager
def _store() -> Iterator[Any]:
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    try:
        yield _open(settings.STORAGE_URL)
    except NoCredentialsError:
        raise Refused("The storage needs keys: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.") from None
    except ClientError as error:
        code, status = error.response["Error"].get("Code"), error.response["ResponseMetadata"]["HTTPStatusCode"]
        if code in ("NoSuchKey", "404"):
            raise FileNotFoundError(2, "A file is missing from the storage") from None
        raise (Unreachable if status >= 500 or status == 429 else Refused)(f"The storage answered {code}.") from None
    except (BotoCoreError, Boto3Error) as error:
        raise Unreachable(f"The storage cannot be reached ({type(error).__name__}); try again shortly.") from None


def _name(key: uuid.UUID, part: str) -> str:
    return str(PurePosixPath(key.hex, part))


def _address(store: Any, key: uuid.UUID, part: str) -> dict[str, str]:
    return {"Bucket": store.bucket_name, "Key": str(PurePosixPath(store.location, _name(key, part)))}


def upload(source: Path, key: uuid.UUID, part: str) -> None:
    with _store() as store, source.open("rb") as file:
        store.save(_name(key, part), file)


def download(key: uuid.UUID, part: str, target: Path) -> None:
    """By the client: the storage's own `open` goes through a second, temporary file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with _store() as store, target.open("wb") as file:
        store.connection.meta.client.download_fileobj(Fileobj=file, **_address(store, key, part))


def read(key: uuid.UUID, part: str, last: int = 0) -> IO[bytes]:
    with _store() as store:
        only = {"Range": f"bytes=-{last}"} if last else {}
        return store.connection.meta.client.get_object(**_address(store, key, part), **only)["Body"]


def delete(key: uuid.UUID, part: str) -> None:
    with _store() as store:
        store.delete(_name(key, part))


def check() -> None:
    with _store() as store:
        store.save(_name(key := uuid.uuid4(), "."), io.BytesIO(b"rankloop"))
    read(key, ".").close()
    delete(key, ".")
