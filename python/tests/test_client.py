"""The package against a real tenon. `make test` runs this, with a model that plays the script in each prompt."""

import asyncio
import json
import os
import signal
import threading
import unittest
from dataclasses import dataclass
from pathlib import Path

from tenon_client import Approval, AsyncTenon, ClosedError, Question, RequestError, Tenon, Tool, TurnError, Verdict


def script(*replies: dict[str, object]) -> str:
    return json.dumps(replies)


def calling(tool: str, **arguments: object) -> str:
    """One call, and then its result as the answer."""
    return script({"calls": [[tool, arguments]]}, {"text": "$result"})


def outside(name: str) -> str:
    return calling("bash", command=f"touch ../{name}", sandbox_permissions="danger-full-access", justification="Test")


HANGING = script({"text": "This reply stops in the middle and never goes on", "hang": True})


@dataclass
class Board:
    length: float
    width: float


def area(board: Board, count: int = 1) -> dict[str, float]:
    """The area of some boards."""
    return {"area": board.length * board.width * count}


class Plain(unittest.TestCase):
    def test_tools_get_typed_arguments_and_their_faults_reach_the_model(self) -> None:
        def broken() -> None:
            """Fails."""
            raise OSError("the saw is blunt")

        def huge() -> str:
            """Returns too much."""
            return "x" * (33 << 20)

        with Tenon(tools=[area, broken, huge]) as tenon:
            self.assertEqual(
                tenon.run(calling("area", board={"length": 2, "width": 3}, count=None)).text, '{"area": 6.0}'
            )
            self.assertIn("width", tenon.run(calling("area", board={"length": 2})).text)
            self.assertIn("OSError: the saw is blunt", tenon.run(calling("broken")).text)
            self.assertIn("32 MiB", tenon.run(calling("huge")).text)
            tenon.set_tools([Tool(lambda: "renamed", name="other", description="Another.")])
            self.assertEqual(tenon.run(calling("other")).text, "renamed")
            self.assertIn("Error", tenon.run(calling("area", board={"length": 2, "width": 3})).text)

    def test_only_a_clear_yes_approves(self) -> None:
        verdicts: list[Verdict] = [False, "no", True, "session"]  # type: ignore[list-item]
        seen: list[Approval] = []

        def approve(request: Approval) -> Verdict:
            seen.append(request)
            return verdicts.pop(0)

        with Tenon(approve=approve) as tenon, self.assertLogs("tenon_client") as logs:
            session = tenon.session()
            for name in ["no", "truthy", "once", "always", "always", "raises"]:
                session.run(outside(name))
                self.assertEqual(Path("..", name).exists(), name in ("once", "always"), name)
        self.assertEqual([request.preview for request in seen][2:4], ["touch ../once", "touch ../always"])
        self.assertEqual(len(seen), 5)
        self.assertIn("IndexError", logs.output[0])

    def test_questions_are_answered(self) -> None:
        def answer(question: Question) -> list[str]:
            return [question.choices[1].label, "Quartersawn"]

        asked = {"id": "wood", "question": "Which?", "options": [{"label": "Oak"}, {"label": "Ash"}]}
        with Tenon(answer=answer) as tenon:
            answers = json.loads(tenon.run(calling("ask_user_question", questions=[asked])).text)["answers"]
        self.assertEqual(answers, [{"id": "wood", "selected": ["Ash"], "custom": "Quartersawn"}])

    def test_cancel_and_ctrl_c_stop_the_turn_and_the_session_goes_on(self) -> None:
        with Tenon() as tenon:
            session, endings = tenon.session(), []
            for event in session.stream(HANGING):
                if event.text_delta:
                    session.cancel()
                if event.type == "turn/end":
                    endings.append(event.data["reason"]["kind"])
            self.assertEqual(endings, ["aborted"])

            tenon.set_tools([Tool(lambda: os.kill(os.getpid(), signal.SIGINT), name="press", description="Ctrl-C.")])
            with self.assertRaises(KeyboardInterrupt):
                session.run(script({"calls": [["press", {}]]}, *json.loads(HANGING)))
            self.assertEqual(session.run(script({"text": "Back"})).text, "Back")

    def test_steer_fork_command_and_resume(self) -> None:
        def pause() -> None:
            """Lets the test steer."""
            session.steer("Mind the grain")

        with Tenon(tools=[pause], permission="read-only") as tenon:
            session = tenon.session("steered")
            self.assertIn("Mind the grain", session.run(script({"calls": [["pause", {}]]}, {"text": "$said"})).text)
            self.assertIn("read-only", session.command("/permission"))
            fork = session.fork()
            self.assertIn("Mind the grain", fork.run("Only in the fork\n" + script({"text": "$said"})).text)
            session.close()
            self.assertNotIn("Only in the fork", session.run(script({"text": "$said"})).text)

    def test_a_run_waits_for_subagents_in_the_background(self) -> None:
        parent_is_idle = threading.Event()

        def slow() -> str:
            """Takes until the parent's turn has ended."""
            parent_is_idle.wait(60)
            return "Measured twice"

        with Tenon(tools=[slow]) as tenon:
            task = {"description": "Measure", "prompt": calling("slow")}
            last = ""
            for event in tenon.session().stream(script({"calls": [["subagent", task]]}, {"text": "$said"})):
                if event.type == "turn/end":
                    parent_is_idle.set()
                if event.type == "assistant/message":
                    last = json.dumps(event.data)
        self.assertIn("Measured twice", last)

    def test_errors_name_their_cause(self) -> None:
        with self.assertRaisesRegex(ClosedError, "cannot start"):
            Tenon(program="./no-tenon").start()
        with self.assertRaisesRegex(ClosedError, "missing.yml"), self.assertLogs("tenon_client"):
            Tenon(patches=["missing.yml"]).start()
        with self.assertRaisesRegex(RequestError, "nobody"):
            Tenon(model="nobody/x").start()
        with self.assertRaisesRegex(TypeError, "permision"):
            Tenon(permision="read-only")  # type: ignore[call-arg]
        with self.assertRaisesRegex(ValueError, "docstring"):
            Tool(lambda: None)
        with Tenon(max_steps=1) as tenon:
            with self.assertRaisesRegex(TurnError, "Out of order"):
                tenon.run(script({"status": 400, "text": "Out of order"}))
            with self.assertRaises(RequestError) as caught:
                tenon.resume("missing")
            self.assertEqual(caught.exception.code, "SESSION_NOT_FOUND")
            self.assertEqual(tenon.run(calling("glob", pattern="*")).finish_reason, "blocked")
        with self.assertRaisesRegex(ClosedError, "not running"):
            tenon.run("Too late")


class Async(unittest.IsolatedAsyncioTestCase):
    async def test_sessions_and_their_tools_run_at_once(self) -> None:
        arrived: list[int] = []
        everyone = asyncio.Event()

        async def meet(number: int) -> int:
            """Waits for all the others."""
            arrived.append(number)
            if len(arrived) == 20:
                everyone.set()
            await everyone.wait()
            return number

        async with AsyncTenon(tools=[meet]) as tenon:
            results = await asyncio.gather(*(tenon.run(calling("meet", number=number)) for number in range(20)))
        self.assertEqual([result.text for result in results], [str(number) for number in range(20)])

    async def test_cancelling_a_run_cancels_its_tool(self) -> None:
        began, ended = asyncio.Event(), asyncio.Event()

        async def endless() -> None:
            """Never returns."""
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

        async with AsyncTenon(tools=[endless]) as tenon:
            run = asyncio.create_task(tenon.session().run(calling("endless")))
            await began.wait()
            run.cancel()
            await ended.wait()

    async def test_a_run_fails_when_tenon_dies(self) -> None:
        async with AsyncTenon() as tenon:
            with self.assertRaisesRegex(ClosedError, "status -9"):
                async for event in tenon.session().stream(HANGING):
                    if event.text_delta:
                        tenon._connection._process.kill()


if __name__ == "__main__":
    unittest.main()
