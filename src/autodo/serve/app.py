"""The routes and the server.

Handlers are coroutines that never wait, so requests are decided one at a time and need no locks.
"""

import os
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, create_model
from starlette.requests import ClientDisconnect

import autodo
from autodo.errors import InputError
from autodo.policy.files import load_policy, policy_file
from autodo.policy.names import plain
from autodo.policy.policy import Policy
from autodo.serve.learning import Learner, NotSaved, default_state_file
from autodo.serve.schemas import Schema, schemas_of

MOST_BYTES = 8 * 2**20
MOST_ROWS = 10_000
_MOST_PAST = 1000

Fields = dict[str, Any]


def create_app(path: str | os.PathLike[str], state: Path | None = None) -> FastAPI:
    """An ASGI application for a policy file. `state` is where an adaptive policy keeps what it learns."""
    policy, file = load_policy(path), policy_file(path)
    if isinstance(policy, Policy) and state:
        raise InputError("--state is for a policy that goes on learning, and this one does not.")
    learner = None if isinstance(policy, Policy) else Learner(policy, state or default_state_file(file))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        if learner:
            learner.close()

    # FastAPI's pages of documentation would load scripts from the network.
    app = FastAPI(title="autodo policy", version=autodo.__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.description = f"A request may have {MOST_BYTES // 2**20} MiB, and a batch {MOST_ROWS:,} rows."
    _add_acting(app, policy, learner)
    if learner:
        _add_learning(app, learner)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        observed = {"observed": learner.policy.observed} if learner else {}
        return {"status": "ok", "agent": policy.about.get("agent"), **observed}

    return app


def _add_acting(app: FastAPI, policy: Any, learner: Learner | None) -> None:
    observation, action, mask = map(_described, schemas_of(policy))
    step: Any = Annotated[int, Field(strict=True, ge=0, le=2**53, description="Counted from 0")]
    history = 1 if learner else policy.inputs.history

    def needs(step: Any, mask: Any) -> Fields:
        return {
            "step": (step, ...) if policy.needs_step else (step | None, None),
            "mask": (mask, ...) if policy.needs_mask and not policy.mask_columns else (mask | None, None),
        }

    def act(asked: Any) -> Fields:
        return {"action": (learner.policy if learner else policy).act(asked.observation, asked.step, asked.mask)}

    def act_after(asked: Any) -> Fields:
        episode, past = policy.start(), asked.past[1 - history :]
        if asked.step is not None:
            if len(past) != min(asked.step, history - 1):
                raise InputError(f"past must hold the last {min(asked.step, history - 1)} steps at step {asked.step}.")
            episode.step = asked.step - len(past)
        for at, earlier in enumerate(past, len(asked.past) - len(past)):
            try:
                episode.record(earlier["observation"], earlier["action"])
            except (InputError, KeyError, TypeError) as error:
                raise InputError(f"past[{at}] must be a step's observation and action: {error}") from None
        return {"action": episode.act(asked.observation, asked.mask)}

    def act_batch(asked: Any) -> Fields:
        each = learner.policy.act_batch if learner else policy.act_each
        return {"actions": each(asked.observations, asked.step, asked.mask)}

    single = {"observation": (observation, ...), **needs(step, mask)}
    if history > 1:
        earlier = _described(
            _model("Earlier", observation=(observation, ...), action=(action, ...)).model_json_schema()
        )
        meaning = f"The episode's last {history - 1} steps, oldest first; fewer near its start"
        single["past"] = (_rows(earlier, _MOST_PAST), Field(description=meaning))
    _route(app, "act", single, {"action": (action, ...)}, act_after if history > 1 else act)
    if history == 1:
        batch = {"observations": (_rows(observation), ...), **needs(step | _rows(step), _rows(mask))}
        _route(app, "act_batch", batch, {"actions": (_rows(action), ...)}, act_batch)


def _add_learning(app: FastAPI, learner: Learner) -> None:
    state, action, _ = map(_described, schemas_of(learner.policy))

    def observe(asked: Any) -> Fields:
        learner.change(lambda policy: policy.observe(asked.state, asked.action, asked.next_state))
        return {"observed": learner.policy.observed}

    def reset(asked: Any) -> Fields:
        learner.change(lambda policy: policy.reset())
        return {"observed": learner.policy.observed}

    transition = {"state": (state, ...), "action": (action, ...), "next_state": (state, ...)}
    _route(app, "observe", transition, {"observed": (int, ...)}, observe)
    _route(app, "reset", {}, {"observed": (int, ...)}, reset)


def _described(schema: Schema) -> Any:
    return Annotated[Any, WithJsonSchema(schema)]


def _rows(row: Any, most: int = MOST_ROWS) -> Any:
    return Annotated[list[row], Field(max_length=most)]


def _model(name: str, **fields: Any) -> type[BaseModel]:
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def _route(app: FastAPI, name: str, asks: Fields, answers: Fields, answer: Callable[[Any], Fields]) -> None:
    question = _model(f"{name} request", **asks)

    async def handle(request: Request) -> JSONResponse:
        try:
            return JSONResponse(plain(answer(question.model_validate_json(await _body(request)))))
        except ValidationError as error:
            first = error.errors(include_input=False, include_url=False)[0]
            raise HTTPException(422, f"{next(iter(first['loc']), 'The body')!s:.80}: {first['msg']}.") from None
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        except OverflowError:
            raise HTTPException(422, f"{next(iter(asks))} holds a number that is too large.") from None
        except ClientDisconnect:
            raise HTTPException(400, "The request was cut short.") from None
        except NotSaved as error:
            raise HTTPException(503, str(error)) from None

    body = {"required": True, "content": {"application/json": {"schema": question.model_json_schema()}}}
    refusals = {413: "The request is too large", 415: "The request is not JSON", 422: "`detail` names the bad field"}
    app.post(
        f"/{name}",
        name=name,
        operation_id=name,
        response_model=_model(f"{name} answer", **answers),
        responses={status: {"description": meaning} for status, meaning in refusals.items()},
        openapi_extra={"requestBody": body},
    )(handle)


async def _body(request: Request) -> bytearray:
    # A web page can post other types to a server on its visitor's machine without asking leave.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    body, declared = bytearray(), request.headers.get("content-length", "")
    if not declared.isdecimal() or int(declared) <= MOST_BYTES:
        async for piece in request.stream():
            body += piece
            if len(body) > MOST_BYTES:
                break
        else:
            return body
    raise HTTPException(413, f"The request is larger than {MOST_BYTES // 2**20} MiB. Send fewer rows at a time.")


def serve(path: str | os.PathLike[str], host: str, port: int, state: Path | None = None) -> None:
    """Answer until interrupted. Port 0 takes any that is free."""
    app = create_app(path, state)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host} port {port}: {error.strerror}. Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    print(f"Serving on {address} (schema at /openapi.json). Ctrl-C stops it.", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
