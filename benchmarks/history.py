"""The size of a year's history in the cluster, and the time of a month's report from each store.

The jobs are made up: 40 teams of 5 users, 3 GPU models, and one job in ten is evicted once. The year is
written, merged and rolled up by the real store against a dictionary, whose batches then go into a real API
server. PostgreSQL gets one day at ten times the rate through the real store, and SQL copies it to the others.
"""

import argparse
import asyncio
import json
import random
import resource
import time
import uuid

from tests.support.cluster import Stage
from tests.support.history import BatchesInMemory, decision, usage
from tests.support.postgres import Postgres
from tutti.cluster.history import batches
from tutti.cluster.history.postgres import PostgresStore
from tutti.model.history.records import UsageRecord
from tutti.model.history.roll_up import DAY
from tutti.model.resources import HISTORY_BATCHES
from tutti.runtime.history.keeping import POSTGRES_URI

MODELS = ("NVIDIA-H100-80GB-HBM3", "NVIDIA-A100-SXM4-80GB", "NVIDIA-L4")
RULE = "within the guarantee of its queue"


def job(pick, at):
    team, uid = int(40 * pick.random() ** 2), str(uuid.UUID(int=pick.getrandbits(128), version=4))
    name, size = (
        f"{pick.choice(['train', 'sweep', 'eval'])}-{pick.getrandbits(24):06x}",
        2 ** pick.randrange(6),
    )
    who, user = (
        {"uid": uid, "namespace": f"team-{team}", "queue": f"queue-{team}"},
        f"user-{team}-{pick.randrange(5)}",
    )
    labels = {"cost_center": f"cc-{team}", "submitter": user, "gpu_model": pick.choice(MODELS), "created": at}
    attempts, steps, waited = 1 + (pick.random() < 0.1), [(at, "Submitted", {"by": user})], 0
    for number in range(attempts):
        start = round(at + pick.lognormvariate(3, 2), 1)
        end, waited = (
            round(start + min(pick.lognormvariate(7.5, 1.5), 7 * DAY), 1),
            round(waited + start - at, 1),
        )
        held, last = round(size * (end - start) - pick.random(), 1), number == attempts - 1
        times = {"queued": at, "waited": waited, "written": round(end + pick.random(), 3)}
        outcome = {"phase": "Succeeded" * last, "wasted": {} if last else {"lost": round(held / 2, 1)}}
        yield usage(
            name,
            start,
            end,
            number=number,
            attempt=number + 1,
            held=held,
            **who,
            **labels,
            **times,
            **outcome,
        )
        steps.append(
            (start, "Admitted", {"message": f"Placed {size} pods on {-(-size // 8)} nodes.", "rule": RULE})
        )
        if not last:
            why = {"cause": "Reclaimed", "for_gang": f"team-1/train-{pick.getrandbits(24):06x}", "rule": RULE}
            steps += [
                (end - 60, "Noticed", why),
                (end, "Evicted", why | {"lost_gpu_seconds": round(held / 2, 1)}),
            ]
        at = end
    for number, (when, action, facts) in enumerate([*steps, (at, "Ended", {"cause": "Succeeded"})]):
        yield decision(name, round(when, 2), action, number, **who, **facts)


def day_of_jobs(pick, midnight, count):
    return [record for _ in range(count) for record in job(pick, float(midnight + pick.randrange(DAY)))]


async def fill(days, jobs):
    client, pick, waiting = BatchesInMemory(), random.Random(1), []
    store, today = batches.BatchStore(client), int(time.time() // DAY) * DAY
    for midnight in range(today - days * DAY, today, DAY):
        waiting = sorted([*waiting, *day_of_jobs(pick, midnight, jobs)], key=lambda record: record.end)
        due = [record for record in waiting if record.end < midnight + DAY]
        waiting = waiting[len(due) :]
        # What the merges of a day's small writes come to.
        for half in (due[: len(due) // 2], due[len(due) // 2 :]):
            await store._create(batches.Level.PACKED, half)
        await store.maintain(midnight + DAY, 400 * DAY)
    return list(client.objects.values())


async def in_cluster(cluster, objects):
    size = 0
    for body in objects:
        del body["metadata"]["resourceVersion"]
        size += len(json.dumps(await cluster.client.create(HISTORY_BATCHES, body), separators=(",", ":")))
    horizons = [batches.Batch.of(body["metadata"]).horizon for body in objects]
    whole = f"{(time.time() - max(horizons)) / DAY:.0f} days" if any(horizons) else "all days"
    print(f"In the cluster: {len(objects)} objects, {size / 2**20:.1f} MiB of JSON, {whole} not rolled up")
    await time_reports(cluster, "table", "html", "csv", "json")


async def in_postgres(cluster, days, jobs):
    async with Postgres.open() as server:
        store = PostgresStore(server.uri())
        await store.open()
        records = day_of_jobs(random.Random(1), int(time.time() // DAY - days) * DAY, jobs)
        await store.write([record for record in records if isinstance(record, UsageRecord)])
        copied = {"uid": "md5(uid || day)::uuid::text"}
        copied |= {name: f'"{name}" + day * {DAY}' for name in ("created", "queued", "start", "end")}
        columns = ", ".join(copied.get(name, f'"{name}"') for name in UsageRecord.__struct_fields__)
        source = f"generate_series(1, {days - 1}) AS day, tutti_usage ORDER BY day"
        await server.execute(f"INSERT INTO tutti_usage SELECT {columns} FROM {source}")
        await server.execute("VACUUM ANALYZE")
        await cluster.operator.start(env={POSTGRES_URI: server.uri()})
        while not await cluster.client.get(HISTORY_BATCHES.path(name=batches.IN_POSTGRES)):
            await asyncio.sleep(0.5)
        print(f"In PostgreSQL: {days} days of {jobs} jobs")
        await time_reports(cluster, "table", "html", "csv")
        cluster.operator.kill()


async def time_reports(cluster, *forms):
    for form in forms:
        began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        flags = ("-A", "--since", "30d", "--rate", "2", *(() if form == "table" else ("-o", form)))
        done, after = await cluster.tutti("report", *flags), resource.getrusage(resource.RUSAGE_CHILDREN)
        assert done.returncode == 0 and "incomplete" not in done.stdout + done.stderr, (
            done.stderr or done.stdout[:300]
        )
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(f"  {form:<6}{time.monotonic() - began:6.1f} s, {cpu:.1f} s of the command's CPU", flush=True)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--jobs", type=int, default=2000, help="each day")
    arguments = parser.parse_args()
    objects = await fill(arguments.days, arguments.jobs)
    async with Stage.open() as stage:
        async with stage.test(operator=False) as cluster:
            await in_cluster(cluster, objects)
        async with stage.test(operator=False) as cluster:
            await in_postgres(cluster, arguments.days, 10 * arguments.jobs)


if __name__ == "__main__":
    asyncio.run(main())
