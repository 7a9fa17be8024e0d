"""A CronJob. Each of its Jobs is a gang."""

from tutti.cluster.workloads.kinds import job
from tutti.cluster.workloads.parent import Parent
from tutti.model.raw import Resource


class CronJob(Parent):
    resource = Resource("batch/v1", "CronJob", "cronjobs")
    child = job.ADAPTER
    spec_path = ("spec", "jobTemplate", "spec")
    metadata_holder = ("spec", "jobTemplate")


ADAPTER = CronJob()
