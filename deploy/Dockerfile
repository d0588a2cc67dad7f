# Two targets: "server" runs the master, escalation and the gateway; "agent" is a sandbox's default image.
ARG BASE_IMAGE=python:3.11-bookworm

FROM ${BASE_IMAGE} AS requirements
WORKDIR /src
# With wheels in build/wheels (`make wheels`), the build needs no network. Without, BuildKit would
# refuse a path whose folder is missing, unless that folder is itself the pattern.
COPY pyproject.toml requirements.txt deploy/requirements.py buil[d]/wheels ./

FROM requirements AS build
RUN python3 -m venv /opt/venv && python3 requirements.py > wanted.txt \
    && /opt/venv/bin/pip install --quiet --no-cache-dir -r wanted.txt \
       $(ls *.whl > /dev/null 2>&1 && echo --no-index --find-links .) \
    && rm -f *.whl
COPY README.md ./
COPY deploy/*.py deploy/
COPY gen gen
COPY sandward sandward
COPY agent_service agent_service
COPY master_service master_service
RUN /opt/venv/bin/pip install --quiet --no-index --no-deps --no-build-isolation . \
    && /opt/venv/bin/python -I deploy/bundle_agent.py

FROM ${BASE_IMAGE} AS agent
COPY --from=build /opt/sandward /opt/sandward
# The agent ignores SIGTERM, so Kubernetes would wait out its grace period.
STOPSIGNAL SIGKILL

FROM ${BASE_IMAGE} AS server
COPY --from=build /opt/venv /opt/venv
COPY deploy/healthy.py /opt/
ENV PATH=/opt/venv/bin:$PATH SANDWARD_HOME=/var/lib/sandward
ENTRYPOINT ["sandward"]
CMD ["serve"]
