# /// script
# requires-python = ">=3.10"
# dependencies = ["torch>=2.5", "gymnasium>=1.1", "numpy>=1.26"]
# ///
"""One-step actor-critic: act once, learn once. Read this file first.

The actor is a policy π(a|s): a network that gives each action a probability. REINFORCE trains it
by playing a whole episode, then stepping along G ∇log π(a|s) for each action, where G is the
discounted reward that followed. That is right on average, but G is very noisy: it holds the luck
of every later step. Three moves lead from there to this file.

1. Subtract a baseline. If it does not depend on the action, the mean gradient is unchanged. The
   natural one is V(s), the reward to expect from s. A second network, the critic, learns it.
2. Replace G by its expectation Q(s, a). The weight is now the advantage, Q(s, a) − V(s): how much
   better this action is than the policy's usual one.
3. Q(s, a) is the expectation of r + γ V(s'), so the critic is enough. The weight is the TD error.

This trades noise for bias, since the critic is never quite right. In return the agent learns at
every step, and so it can learn on a task that never ends.

Two choices remain. An early run of luck can make the actor so sure that it never tries the other
actions again, so the loss pays a small bonus for entropy, which measures how random π still is.
And actor and critic can be two networks, or two heads on one backbone (--shared-backbone). Sharing
saves work when features are costly, as with images, but a step that helps one head disturbs the
other. The critic must learn the faster, since the actor is only as good as its advice.

Eq. 1  y = r + γ V(s')
       One-step return, the critic's target: Sutton & Barto 2018, (13.13)
Eq. 2  δ = y − V(s)
       TD error: Sutton & Barto 2018, (13.13)
Eq. 3  A = δ
       The critic's error is the actor's advantage: Sutton & Barto 2018, (13.14)
Eq. 4  L_actor = −mean(A log π(a|s))
       Descending it is θ ← θ + α δ ∇log π(a|s): Sutton & Barto 2018, (13.14)
Eq. 5  L_critic = mean((y − V(s))²) / 2
       Descending it is φ ← φ + α δ ∇V(s): Sutton & Barto 2018, the box in section 13.5
Eq. 6  H = mean(−Σ_a π(a|s) log π(a|s))
       Entropy: Mnih et al. 2016, section 4
Eq. 7  L = L_actor / k + c L_critic / k² − β H
       The whole loss: Mnih et al. 2016, section 4, but for k
Eq. 8  π(·|s) = softmax(f(s)) or Normal(tanh f(s), σ²)
       Policy: Sutton & Barto 2018, (13.2) and (13.19)
Eq. 9  V(s) = b + k g(s)
       Value, from a network g whose output stays near 1: a departure, see ValueScale

Try:
    python one_step_ac.py --env CartPole-v1      # ends at or near "evaluation: 500.00"
    python one_step_ac.py --shared-backbone      # one network with two heads
    python one_step_ac.py --entropy-coef 0       # no bonus: better on Acrobot-v1's rare rewards

Departures from Sutton & Barto 2018 (Reinforcement Learning: An Introduction, 2nd edition):
- The book takes plain gradient steps. Adam's adapt to each weight, which networks need.
- The book also scales the actor's step by γ^t. Practice drops that: late steps would not count.
- The entropy bonus is from Mnih et al. 2016 (arXiv 1602.01783).
- Observations are normalised and values scaled, so that one set of defaults suits many tasks.
"""

import argparse
import json
import math
import re
import sys
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

ALGORITHM = "one_step_ac"
LOSSES = ("actor_loss", "critic_loss", "entropy")


def parse_args(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.description = "One-step actor-critic."
    flag = parser.add_argument
    count, fraction, weight = number(int, 1), number(float, 0, 1), number(float, 0)
    flag("--env", default="CartPole-v1", help="Gymnasium id, or module:id")
    flag("--seed", type=number(int, 0, 2**32), default=1, help="seeds all that is random")
    flag("--total-timesteps", type=count, default=40_000, help="steps to train for")
    flag("--gamma", type=fraction, default=0.99, help="gamma: the discount on later rewards")
    flag("--actor-lr", type=fraction, default=3e-4, help="alpha: the actor's first step size")
    flag("--critic-lr", type=fraction, default=2e-3, help="alpha: the critic's first step size")
    flag("--critic-coef", type=weight, default=1.0, help="c: the weight of the critic's loss")
    flag("--entropy-coef", type=weight, default=0.002, help="beta: the weight of the entropy")
    flag("--hidden-size", type=count, default=128, help="units in each hidden layer")
    flag("--hidden-layers", type=count, default=1, help="hidden layers in each network")
    flag("--shared-backbone", action="store_true", help="actor and critic share hidden layers")
    flag("--run-dir", help="folder for the logs and model; None makes a new one under runs/")
    flag("--log-every", type=count, default=2000, help="steps between progress rows")
    flag("--eval-episodes", type=number(int, 1, SEEDS), default=20, help="final test episodes")
    return parser.parse_args(argv)


# ------------------------------------------- Networks -------------------------------------------
# On a first reading, go straight to Agent. Normalizer and ValueScale only keep numbers near 1.


def mlp(inputs: int, outputs: int, args: argparse.Namespace) -> nn.Sequential:
    """Hidden layers, and a head that starts at zero: no action or state is favoured yet."""
    layers = nn.Sequential()
    for _ in range(args.hidden_layers):
        layers.extend([nn.Linear(inputs, args.hidden_size), nn.ReLU()])
        inputs = args.hidden_size
    head = nn.Linear(inputs, outputs)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return layers.append(head)


class Normalizer(nn.Module):
    """Gives each input a mean of 0 and a variance of 1, judged by all the data seen so far."""

    def __init__(self, size: int) -> None:
        super().__init__()
        # Buffers are saved with the weights. Without them, a reloaded agent would be lost.
        self.count = nn.Buffer(torch.tensor(0))
        self.mean = nn.Buffer(torch.zeros(size))
        self.std = nn.Buffer(torch.ones(size))

    def update(self, batch: Tensor) -> None:  # (batch, size)
        share = len(batch) / int(self.count.add_(len(batch)))  # of all data, the part that is new
        var, mean = torch.var_mean(batch, dim=0, correction=0)
        shift = mean - self.mean
        # The variance of two groups together: within each of them, plus between their means.
        var = self.std.square().lerp(var.addcmul(shift, shift, value=1 - share), share)
        self.mean.lerp_(mean, share)
        self.std.copy_(var.sqrt().clamp(min=1e-4))  # the floor is for inputs that never vary

    def forward(self, inputs: Tensor) -> Tensor:
        # The clamp keeps an input that has hardly ever varied from swamping the others.
        return ((inputs - self.mean) / self.std).clamp(-5, 5)


class ValueScale(nn.Module):
    """Tracks the level b and the spread k of a task's values, so the network need not learn them.

    Where every step pays −1, values start near −100. A network that must climb down there from 0
    is wrong for a long while, and the actor follows its errors and stops exploring.
    """

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma
        self.sums = nn.Buffer(torch.zeros(4, dtype=torch.float64))  # of 1, r, r² and terminated

    def update(self, rewards: Tensor, terminated: Tensor) -> None:  # both (batch,)
        terms = torch.ones_like(rewards), rewards, rewards.square(), terminated
        self.sums.add_(torch.stack(terms).sum(1))

    def level_and_spread(self) -> tuple[float, float]:
        steps, rewards, squares, endings = self.sums.tolist()
        if squares == 0:  # no reward yet
            return 0.0, 1.0
        # A value adds up about `horizon` rewards (the floor is for γ = 1 on an endless task). So b
        # is that many mean rewards, and k grows with the square root, as a sum of noise does.
        horizon = 1 / max(1 - self.gamma * (1 - endings / steps), 1e-3)
        return horizon * rewards / steps, math.sqrt(horizon * squares / steps)


class Agent(nn.Module):
    """The actor π(a|s) and the critic V(s). Both take one observation or a batch of them."""

    def __init__(self, env: gym.Env, args: argparse.Namespace) -> None:
        super().__init__()
        inputs, outputs = flatdim(env.observation_space), flatdim(env.action_space)
        self.to_env = ActionMap(env.action_space)
        self.normalizer = Normalizer(inputs)
        self.value_scale = ValueScale(args.gamma)
        self.backbone = nn.Sequential()  # empty, it passes its input on
        self.actor = mlp(inputs, outputs, args)
        self.critic = mlp(inputs, 1, args)
        if args.shared_backbone:
            # One set of hidden layers under two heads: fewer weights, but two losses pull on them.
            # They learn at the actor's rate.
            *hidden, actor_head = self.actor
            self.backbone = nn.Sequential(*hidden)
            self.actor, self.critic = nn.Sequential(actor_head), nn.Sequential(self.critic[-1])
        if not self.to_env.discrete:
            self.raw_std = nn.Parameter(torch.zeros(outputs))  # sets σ, the same in every state

    def policy(self, observations: Tensor) -> Distribution:
        outputs = self.actor(self.backbone(self.normalizer(observations)))
        # Eq. 8: π(·|s) = softmax(f(s)) or Normal(tanh f(s), σ²)
        if self.to_env.discrete:
            return Categorical(logits=outputs, validate_args=False)
        # Without tanh the mean could drift out of bounds, where every sample is clipped to the
        # same action and nothing pulls it back.
        mean = torch.where(self.to_env.bounded, outputs.tanh(), outputs)
        # σ starts at 0.5, and no entropy bonus can push it past 1. The 4 gives the sigmoid a slope
        # of 1. If σ shrank more slowly, its many clipped samples would bias the mean for longer.
        normal = Normal(mean, (4 * self.raw_std).sigmoid(), validate_args=False)
        return Independent(normal, 1, validate_args=False)  # sums log π over an action's parts

    def value(self, observations: Tensor) -> Tensor:
        # Squeeze (batch, 1) to (batch,), or V − y silently broadcasts to (batch, batch).
        outputs = self.critic(self.backbone(self.normalizer(observations))).squeeze(-1)
        level, spread = self.value_scale.level_and_spread()
        # Eq. 9: V(s) = b + k g(s)
        return level + spread * outputs

    def greedy(self, observations: Tensor) -> Tensor:
        return self.policy(observations).mode


# ------------------------------------------ Equations -------------------------------------------


def td_target(reward: Tensor, next_value: Tensor, terminated: bool, gamma: float) -> Tensor:
    """A better guess at V(s) than V(s) itself, because one step of it has really happened."""
    # Eq. 1: y = r + γ V(s')
    # Nothing follows a terminal state, so its value is 0. A time limit is different: the task
    # would have gone on, so V(s') stays in.
    return reward if terminated else reward + gamma * next_value


def td_error(target: Tensor, value: Tensor) -> Tensor:
    """The surprise. If V(s) = 4, r = 2, V(s') = 5 and γ = 0.9, it is 2 + 4.5 − 4 = 2.5."""
    # Eq. 2: δ = y − V(s)
    return target - value


def actor_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Descending this makes an action likelier if its advantage is positive, and rarer if not."""
    # Eq. 4: L_actor = −mean(A log π(a|s))
    # A is a fixed weight. Without the detach, this loss would also train the critic: not to
    # predict well, but to move A wherever the loss is lowest.
    return -(advantages.detach() * log_probs).mean()


def critic_loss(values: Tensor, targets: Tensor) -> Tensor:
    """Descending this moves each value towards its target."""
    # Eq. 5: L_critic = mean((y − V(s))²) / 2
    # The target is held fixed, or the better estimate would be dragged towards the worse one.
    return (targets.detach() - values).square().mean() / 2


def total_loss(
    actor: Tensor, critic: Tensor, entropy: Tensor, scale: ValueScale, args: argparse.Namespace
) -> Tensor:
    """One number to descend. Dividing by k makes c and β mean the same whatever the rewards."""
    _, spread = scale.level_and_spread()
    # Eq. 7: L = L_actor / k + c L_critic / k² − β H
    # Subtracting H rewards the policy for staying random, so it does not settle too soon. Adam
    # undoes the scale of a gradient, so c matters mainly where the backbone is shared.
    return actor / spread + args.critic_coef / spread**2 * critic - args.entropy_coef * entropy


# ------------------------------------------- Training -------------------------------------------


def make_optimizer(
    agent: Agent, args: argparse.Namespace, betas: tuple[float, float]
) -> torch.optim.Optimizer:
    """Adam, with one step size for the critic and another for everything else."""
    critic = set(agent.critic.parameters())
    rest = [w for w in agent.parameters() if w.requires_grad and w not in critic]
    groups: list[dict[str, Any]] = [
        {"params": rest, "lr": args.actor_lr},
        {"params": agent.critic.parameters(), "lr": args.critic_lr},
    ]
    # `fused` does Adam's sums in one call, several times sooner.
    return torch.optim.Adam(groups, betas=betas, fused=True)


def anneal(optimizer: torch.optim.Optimizer, step: int, args: argparse.Namespace) -> None:
    """Shrink both step sizes to 0 over the run, so that late noise cannot undo a good policy."""
    for group, rate in zip(optimizer.param_groups, (args.actor_lr, args.critic_lr), strict=True):
        group["lr"] = rate * (1 - step / args.total_timesteps)


def train(agent: Agent, args: argparse.Namespace) -> None:
    # One transition's gradient is mostly noise. Adam's momentum averages the last ten or so.
    optimizer = make_optimizer(agent, args, betas=(0.9, 0.999))
    with make_env(args.env) as env, Run(agent, args) as run:
        observation = to_tensor(env.reset(seed=env_seed(args.seed))[0])
        while run.step < args.total_timesteps:
            anneal(optimizer, run.step, args)
            run.step += 1

            # Act. The environment gets the action clipped to its bounds; the loss, the raw sample.
            agent.normalizer.update(observation[None])  # [None] makes a batch of one
            policy = agent.policy(observation)
            action = policy.sample()
            next_observation, reward, terminated, truncated, info = env.step(agent.to_env(action))
            next_observation, reward = to_tensor(next_observation), to_tensor(reward)

            # Judge. Last step's V(s') cannot serve as this V(s): the critic has changed since.
            agent.value_scale.update(reward[None], to_tensor([terminated]))
            value, next_value = agent.value(torch.stack([observation, next_observation]))
            target = td_target(reward, next_value, terminated, args.gamma)
            # Eq. 3: A = δ
            advantage = td_error(target, value)

            # Learn, from this one transition: each mean in Eq. 4 to 6 has a single term.
            actor = actor_loss(policy.log_prob(action), advantage)
            critic = critic_loss(value, target)
            # Eq. 6: H = mean(−Σ_a π(a|s) log π(a|s))
            entropy = policy.entropy()
            optimizer.zero_grad()
            total_loss(actor, critic, entropy, agent.value_scale, args).backward()
            optimizer.step()

            # Move on. Reset only now, so that the target above saw the episode's true last state.
            observation = next_observation
            if terminated or truncated:
                run.log_episode(info["totals"]["r"], info["totals"]["l"])
                observation = to_tensor(env.reset()[0])
            losses = actor.item(), critic.item(), entropy.item()
            run.log_losses(dict(zip(LOSSES, losses, strict=True)))


# ================================================================================================
# The algorithm ends here. The rest is housekeeping: environments, the run folder, evaluation.
# ================================================================================================

SEEDS = 10_000  # evaluation owns the environment seeds below this, and each --seed as many more
MAX_INPUTS = 10_000
EVALUATION_CAP = 1000  # steps of an evaluation episode, where the environment has no time limit


def number(kind: type, low: float, high: float = math.inf) -> Callable[[str], Any]:
    """An argparse type for a finite int or float within bounds. It reads 1e5 as an int too."""

    def number(text: str) -> Any:
        value = float(text)
        if not (math.isfinite(value) and low <= value <= high and kind(value) == value):
            raise argparse.ArgumentTypeError(f"{text} is no {kind.__name__} in [{low}, {high}]")
        return kind(value)

    return number


def env_seed(seed: int) -> int:
    """The first of a run's environment seeds. Seeds 1 and 2 must not share environments."""
    return (seed + 1) * SEEDS


def make_env(env_id: str, render_mode: str | None = None) -> gym.Env:
    """An environment whose observations are flat vectors, and that adds up each episode."""
    if not re.fullmatch(r"(\w[\w.]*:)?[^:]+", env_id):
        sys.exit(f"error: --env {env_id!r} is neither Name-v0 nor module:Name-v0")
    try:
        env = gym.make(env_id, render_mode=render_mode) if render_mode else gym.make(env_id)
    except (gym.error.Error, ImportError) as error:
        sys.exit(f"error: --env {env_id}: {error}")
    try:
        inputs = flatdim(env.observation_space)
    except (ValueError, NotImplementedError):
        sys.exit(f"error: observations of {env.observation_space} do not flatten to a vector")
    if inputs > MAX_INPUTS:
        sys.exit(f"error: {inputs} inputs are too many for an MLP, which takes {MAX_INPUTS} here")
    env = gym.wrappers.FlattenObservation(env)
    return gym.wrappers.RecordEpisodeStatistics(env, stats_key="totals")


class ActionMap:
    """Turns the policy's actions, an index from 0 or a vector in [−1, 1], into the space's own."""

    def __init__(self, space: Any) -> None:
        self.space, self.discrete = space, isinstance(space, Discrete)
        if isinstance(space, Box) and space.dtype is not None and space.dtype.kind == "f":
            bounded = np.maximum(abs(space.low), abs(space.high)).astype(float) < 1e38
            low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
            self.middle, self.radius = (high + low) / 2, (high - low) / 2  # unbounded: 0 and 1
            self.bounded = torch.tensor(bounded).flatten()
        elif not self.discrete:
            sys.exit(f"error: actions must be Discrete or a Box of floats, not {space}")

    def __call__(self, actions: Tensor) -> Any:
        space, array = self.space, actions.numpy()
        if self.discrete:
            return (array + space.start).astype(space.dtype)
        array = self.middle + self.radius * array.reshape(array.shape[:-1] + space.shape)
        return array.clip(space.low, space.high).astype(space.dtype)


def require_finite(values: Any, source: str) -> None:
    if not np.isfinite(values).all():
        raise FloatingPointError(f"NaN or infinity in {source}")


def to_tensor(values: Any) -> Tensor:
    """Copy what an environment returned: some write their next observation into the same array."""
    array = np.array(values, dtype=np.float32)
    require_finite(array, "the environment's observation or reward")
    return torch.from_numpy(array)


class Run:
    """A `with` block that counts steps, prints progress rows and keeps the run folder current."""

    def __init__(self, agent: Agent, args: argparse.Namespace) -> None:
        self.agent, self.args, self.step = agent, args, 0
        name = f"{ALGORITHM}-{args.env}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        self.folder = Path(args.run_dir or "runs/" + re.sub(r"[^\w-]", "-", name))
        record = {"format": 1, "script": Path(__file__).name, "algorithm": ALGORITHM} | vars(args)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            for name in ("args.json", "episodes.csv", "progress.csv", "model.pt"):
                if (self.folder / name).exists():
                    raise FileExistsError(f"it already holds a run ({name})")
            with open(self.folder / "args.json", "x") as file:  # "x": only one of two runs wins
                json.dump(record, file, indent=2)
        except OSError as error:
            sys.exit(f"error: cannot use --run-dir {self.folder}: {error}")
        self.returns: deque[float] = deque(maxlen=20)
        self.losses: dict[str, list[float]] = defaultdict(list)

    def __enter__(self) -> "Run":
        self.save()
        print(f"saving to {self.folder}".encode("ascii", "backslashreplace").decode())
        self.episodes = open(self.folder / "episodes.csv", "w", buffering=1)  # flushes each line
        self.progress = open(self.folder / "progress.csv", "w", buffering=1)
        print("step,seconds,return,length", file=self.episodes)
        self.write_row(["percent", "step", "seconds", "return", *LOSSES, "steps_per_s"])
        self.started, self.last_step, self.last_seconds = time.perf_counter(), 0, 0.0
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self.episodes, self.progress:
            if isinstance(error, FloatingPointError):
                sys.exit(f"error: {error} at step {self.step}; model.pt is the last good agent")
            if isinstance(error, KeyboardInterrupt):
                self.save()
            elif error is None and self.step > self.last_step:
                self.report()

    def log_episode(self, total: float, length: int) -> None:
        self.returns.append(total)
        seconds = time.perf_counter() - self.started
        self.episodes.write(f"{self.step},{seconds:.3f},{float(total)},{length}\n")

    def log_losses(self, losses: dict[str, float]) -> None:
        require_finite(list(losses.values()), "the loss")
        for name, loss in losses.items():
            self.losses[name].append(loss)
        if self.step // self.args.log_every > self.last_step // self.args.log_every:
            self.report()

    def report(self) -> None:
        """Save, and print the mean of the last 20 returns and of the losses since the last row."""
        self.save()
        seconds = time.perf_counter() - self.started
        percent = min(100, 100 * self.step // self.args.total_timesteps)
        columns = [self.returns, *(self.losses.pop(name, []) for name in LOSSES)]
        means = [f"{np.mean(column):.4g}" if column else "" for column in columns]
        speed = (self.step - self.last_step) / (seconds - self.last_seconds)
        self.write_row([percent, self.step, f"{seconds:.2f}", *means, round(speed)])
        self.last_step, self.last_seconds = self.step, seconds

    def write_row(self, cells: list[Any]) -> None:
        print(*cells, sep=",", file=self.progress)
        print(*(f"{cell:>11}" for cell in cells), flush=True)

    def save(self) -> None:
        state = {name: t.to("cpu", copy=True) for name, t in self.agent.state_dict().items()}
        for tensor in state.values():
            require_finite(tensor.numpy(), "the model")
        # Write aside, then rename: model.pt is whole at whatever moment the run is killed.
        torch.save(state, self.folder / "model.tmp")
        (self.folder / "model.tmp").replace(self.folder / "model.pt")


@torch.no_grad()
def evaluate(agent: Agent, env: gym.Env, episodes: int) -> None:
    """Print the return of the greedy policy, on seeds that training never uses."""
    limited = env.spec is not None and env.spec.max_episode_steps is not None
    returns, cut = np.zeros(episodes), 0
    for episode in range(episodes):
        observation, steps, ended = env.reset(seed=episode)[0], 0, False
        while not ended and (limited or steps < EVALUATION_CAP):
            action = agent.to_env(agent.greedy(to_tensor(observation)))
            observation, reward, terminated, truncated, _ = env.step(action)
            returns[episode] += float(reward)
            steps, ended = steps + 1, terminated or truncated
        cut += not ended
    require_finite(returns, "the environment's reward")
    if cut:
        print(f"no time limit: {cut} episodes were cut at a cap of {EVALUATION_CAP} steps")
    mean, std = returns.mean(), returns.std()
    print(f"evaluation: {mean:.2f} +/- {std:.2f} over {episodes} episodes (greedy actions)")


def main(argv: list[str] | None = None) -> Agent:
    args = parse_args(argv)
    torch.set_num_threads(1)  # networks this small only lose time to more threads
    torch.manual_seed(args.seed)
    try:
        with make_env(args.env) as env:
            agent = Agent(env, args)
            train(agent, args)
            evaluate(agent, env, args.eval_episodes)
    except FloatingPointError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
    return agent


if __name__ == "__main__":
    main()
