# TORCH_INDEX chooses the build of torch: the CPU's by default, or CUDA's with https://pypi.org/simple.
FROM python:3.11-slim AS build
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/requirements.lock
WORKDIR /source
COPY requirements.lock .
RUN python -m venv /venv && /venv/bin/pip install --index-url "$TORCH_INDEX" --no-deps torch
COPY . .
RUN /venv/bin/pip install .

FROM python:3.11-slim
RUN useradd --create-home --uid 1000 rankloop && install -d -m 700 -o rankloop /data
COPY --from=build /venv /venv
# numba keeps what it compiles beside the source, which this user cannot write to.
ENV PATH=/venv/bin:$PATH RANKLOOP_HOME=/data HF_HOME=/data/huggingface NUMBA_CACHE_DIR=/data/numba
USER rankloop
WORKDIR /home/rankloop
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["rankloop"]
CMD ["serve", "--host", "0.0.0.0"]
