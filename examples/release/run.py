"""The workers of a release that people approve step by step.

    outrider serve --config examples/release/outrider.yaml --console 127.0.0.1:7412
    python examples/release/run.py

Answer each question in the console, or with `outrider escalations` and `outrider resolve`.
"""

import asyncio

from outrider import AsyncClient, AsyncStep


async def main() -> None:
    async with AsyncClient() as sidecar:

        @sidecar.worker("fast-farm")
        async def build_quickly(step: AsyncStep) -> object:
            return step.done({"built_by": "fast-farm"})

        @sidecar.worker("slow-farm")
        async def build_slowly(step: AsyncStep) -> object:
            await asyncio.sleep(600)  # cancelled when it learns that the other farm has won
            return step.done({"built_by": "slow-farm"})

        @sidecar.worker("deployer")
        async def deploy(step: AsyncStep) -> object:
            return step.done({"deployed_to": [*step.payload["deployed_to"], step.stage.lower()]})

        workers = asyncio.create_task(sidecar.run_workers())
        release = await sidecar.start("release", id="v2.4", payload={"deployed_to": []})
        print(f"{release} has started; `outrider escalations` shows what it asks", flush=True)
        result = await release.result(wait=86_400)
        print((await release.status()).stage, result)
        workers.cancel()


if __name__ == "__main__":
    asyncio.run(main())
