"""Answers for S3 and Google Cloud Storage when a program would change them. Reads get there."""

from __future__ import annotations

import json
from typing import Any

from .overrides import Function, answering, override, returning, skipped

_READING_METHODS = ("GET", "HEAD")
_ETAG = '"00000000000000000000000000000000"'
_UPLOAD_ID = "discarded-by-loaderlint"

_changed: set[tuple[Any, Any]] = set()


def install() -> None:
    override(
        {
            "botocore.client": {"BaseClient._make_api_call": _call_s3},
            "aiobotocore.client": {"AioBaseClient._make_api_call": _await_s3},
            "botocore.waiter": {"Waiter.wait": _wait_unless_changed},
            # Amazon's native transfer library sends requests by itself.
            "boto3.s3.transfer": {"_should_use_crt": returning(False)},
            "google.cloud.storage._http": {"Connection.api_request": _call_google},
            "google.cloud.storage.batch": {"Batch.finish": _finish_batch},
            "google.cloud.storage.blob": {
                "Blob._do_upload": answering(lambda given: {"name": given["self"].name})
            },
            "google.cloud.storage.fileio": {
                "BlobWriter._upload_chunks_from_buffer": answering(_empty_buffer)
            },
            "google.cloud.storage.transfer_manager": {"upload_chunks_concurrently": skipped},
            "gcsfs.core": {"GCSFileSystem._call": _await_google},
        }
    )


def _call_s3(call: Function) -> Function:
    def call_or_answer(client: Any, operation_name: str, api_params: Any) -> Any:
        answer = _s3_answer(client, operation_name, api_params)
        return answer or call(client, operation_name, api_params)

    return call_or_answer


def _await_s3(call: Function) -> Function:
    async def call_or_answer(client: Any, operation_name: str, api_params: Any) -> Any:
        answer = _s3_answer(client, operation_name, api_params)
        return answer or await call(client, operation_name, api_params)

    return call_or_answer


def _s3_answer(client: Any, operation: str, request: Any) -> dict[str, Any] | None:
    """Holds what callers look for after any write. None for a read, or for another service."""
    service = client.meta.service_model
    if service.service_name != "s3" or operation == "SelectObjectContent":
        return None
    if service.operation_model(operation).http["method"] in _READING_METHODS:
        return None
    _changed.add((request.get("Bucket"), request.get("Key")))
    return {
        "ResponseMetadata": {"HTTPStatusCode": 200, "HTTPHeaders": {}, "RetryAttempts": 0},
        "ETag": _ETAG,
        "UploadId": _UPLOAD_ID,
        "CopyObjectResult": {"ETag": _ETAG},
        "CopyPartResult": {"ETag": _ETAG},
        "Deleted": request.get("Delete", {}).get("Objects", []),
    }


def _wait_unless_changed(wait: Function) -> Function:
    def wait_or_return(waiter: Any, **request: Any) -> None:
        if (request.get("Bucket"), request.get("Key")) not in _changed:
            wait(waiter, **request)

    return wait_or_return


def _call_google(call: Function) -> Function:
    def call_or_answer(connection: Any, method: str, *args: Any, **options: Any) -> Any:
        if method in _READING_METHODS:
            return call(connection, method, *args, **options)
        return _google_answer(options.get("data"))

    return call_or_answer


def _await_google(call: Function) -> Function:
    async def call_or_answer(
        system: Any, method: str, path: str, *args: Any, **options: Any
    ) -> Any:
        if method.upper() in _READING_METHODS:
            return await call(system, method, path, *args, **options)
        answer = _google_answer(options.get("json"))
        if options.get("json_out"):
            return answer
        headers = {
            "Location": _UPLOAD_ID,
            "Content-Type": f"multipart/mixed; boundary={_UPLOAD_ID}",
        }
        sent = (options.get("headers") or {}).get("Content-Range", "")
        if sent.endswith("/*"):
            # More of the file is to come, and the caller checks how much has arrived.
            headers["Range"] = "bytes=0-" + sent[:-2].partition("-")[2]
        return headers, json.dumps(answer).encode()

    return call_or_answer


def _google_answer(request: Any) -> dict[str, Any]:
    """Passes for the object that was written, and for a finished copy."""
    written = request if isinstance(request, dict) else {}
    return {**written, "resource": written, "done": True, "totalBytesRewritten": 0, "objectSize": 0}


def _finish_batch(finish: Function) -> Function:
    """A batch from which every request was dropped would be an error."""
    return lambda batch, *args, **options: (
        finish(batch, *args, **options) if batch._requests else []
    )


def _empty_buffer(given: dict[str, Any]) -> None:
    given["self"]._buffer.read()
    given["self"]._buffer.flush()
