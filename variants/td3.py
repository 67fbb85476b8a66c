# /// script
# requires-python = ">=3.14"
# dependencies = ["torch>=2.16", "gymnasium>=1.4", "numpy>=2.6"]
# ///
"""Twin delayed DDPG (TD3): ddpg.py, with three cures for a critic that expects too much.

DDPG's actor seeks out the actions that the critic rates highest, and so it finds the critic's
mistakes. The target then copies those mistakes into other states. TD3 trains twin critics and
believes the lower one. It blurs the target's action with noise, so that a narrow, false peak in
Q counts for little. And it delays the actor, so that the critics settle between its steps.

    a' = μ'(s') + noise       y = r + γ min(Q1'(s', a'), Q2'(s', a'))

    python variants/td3.py --env Pendulum-v1                    # ends near "evaluation: -150"
    python variants/td3.py --actor-every 1 --smoothing-std 0    # of the three cures, only twins

[1] to [4] mark where it differs from Q-learning. The source is Fujimoto et al. 2018 (arXiv
1802.09477), which builds on Silver et al. 2014 and Lillicrap et al. 2016. Departures from it:
- Smaller networks, larger steps annealed to 0, faster targets, and an update every second step.
- States and rewards are rescaled (part 3). There is LayerNorm, and a shorter random warm-up.
- Targets hold three steps of real rewards, not one. The noise that explores is 0.3, not 0.1.
"""

import argparse
import copy
import csv
import json
import random
import re
import signal
import sys
from collections import defaultdict, deque
from datetime import datetime
from pathlib import Path
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, MultiBinary, Tuple, flatdim
from torch import Tensor, nn


# ======================================== 1. The algorithm ========================================
def train(agent: Agent, env: gym.Env, args: argparse.Namespace, run: Run) -> None:
    env = gym.wrappers.RecordEpisodeStatistics(Flat(env))  # flat vectors, and totals for the log
    actor, critic = agent.actor.to(args.device), agent.critic.to(args.device)
    # Targets are slow copies, so that the critic does not chase a y that moves with each of its own
    # steps. A plain assignment would only give the same network a second name.
    target_critic = copy.deepcopy(critic)
    target_actor = copy.deepcopy(actor)  # [4] the target needs a best action too
    weights = [*critic.parameters(), *actor.parameters()]
    target_weights = [*target_critic.parameters(), *target_actor.parameters()]
    actor_optimizer = torch.optim.Adam(actor.parameters(), args.actor_lr, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), args.critic_lr, fused=True)
    buffer = ReplayBuffer(args)
    observation, noise, updates = env.reset()[0], torch.zeros(agent.actions.size), 0

    for step in range(1, args.total_timesteps + 1):
        state = agent.normalizer.observe(observation).to(args.device)  # part 3 keeps it near 1

        # Eq. 1: x ← (1 − θ) x + σ Normal(0, 1)                           Lillicrap et al. section 7
        # Ornstein-Uhlenbeck noise. With θ < 1 it lingers, and pushes one way for a while.
        # randn, not rand: uniform numbers in [0, 1) would push every action the same way.
        noise = (1 - args.noise_theta) * noise + args.noise_std * torch.randn_like(noise)

        # Eq. 2: a = clip(μ(s) + x, −1, 1)                                      Lillicrap et al. (7)
        # [1] Where Q-learning takes argmax_a Q(s, a), ask the actor. The noise makes it explore.
        with torch.no_grad():
            action = (actor(state).cpu() + noise).clamp(-1, 1)
        # Act at random at first, so that the critic sees every kind of action.
        if step <= args.warmup_steps or random.random() < args.epsilon:
            action = 2 * torch.rand_like(action) - 1

        # Remember. Reset only afterwards, so that s' is the episode's true last state.
        outcome, reward, terminated, truncated, info = env.step(agent.actions.to_env(action))
        buffer.add(observation, action.numpy(), reward, outcome, terminated)
        agent.reward_scale.observe(reward, terminated)
        observation = outcome
        if terminated or truncated:
            run.log_episode(step, info["episode"]["r"], info["episode"]["l"])
            buffer.growing.clear()  # no transition grows into the next episode
            observation, noise = env.reset()[0], torch.zeros_like(noise)
        if step <= args.warmup_steps or step % args.update_every:
            run.log(step)
            continue

        # Learn, from a batch of old transitions.
        batch = rescale(agent, buffer.sample(args.batch_size), args)
        (states, actions, rewards, next_states, terminals, n), updates = batch, updates + 1
        for optimizer in (actor_optimizer, critic_optimizer):  # smaller steps as the run goes on
            left = 1 - (step - 1) / args.total_timesteps
            optimizer.param_groups[0]["lr"] = left * optimizer.defaults["lr"]

        # Eq. 3: a' = clip(μ'(s') + clip(σ' Normal(0, 1), −c, c), −1, 1)         Fujimoto et al. 5.3
        # [2] Where Q-learning takes max_a Q'(s', a), ask the target actor for the action. Similar
        # actions should have similar values, so the target looks a little to one side.
        with torch.no_grad():
            blur, limit = args.smoothing_std * torch.randn_like(actions), args.smoothing_clip
            next_actions = (target_actor(next_states) + blur.clamp(-limit, limit)).clamp(-1, 1)

        # Eq. 4: y = r + γ min(Q1'(s', a'), Q2'(s', a'))                 Fujimoto et al. Algorithm 1
        # Nothing follows a terminal state. After a time limit the task would have gone on.
        # --num-steps joins n steps into one transition (see ReplayBuffer). The paper's n is 1.
        with torch.no_grad():  # y is a fixed label
            future = torch.min(*(q(next_states, next_actions) for q in target_critic))
            targets = rewards + args.gamma**n * future * (1 - terminals)  # (batch,)

        # Eq. 5: L_critic = mean((y − Q1(s, a))²) + mean((y − Q2(s, a))²)       Fujimoto Algorithm 1
        critic_loss = torch.add(*(((targets - q(states, actions)) ** 2).mean() for q in critic))
        critic_optimizer.zero_grad()
        critic_loss.backward()
        critic_optimizer.step()
        if updates % args.actor_every:  # the actor and the targets wait for the critics to settle
            run.log(step, critic_loss=critic_loss)
            continue

        # Eq. 6: L_actor = −mean(Q1(s, μ(s)))                            Fujimoto et al. Algorithm 1
        # [3] No detach: the gradient reaches the actor through the action, as a GAN's reaches its
        # generator. Only the actor steps, or the critic would learn to praise whatever it does.
        actor_loss = -critic[0](states, actor(states)).mean()
        actor_optimizer.zero_grad()
        actor_loss.backward()
        actor_optimizer.step()

        # Eq. 7: w' ← τ w + (1 − τ) w'                                  Lillicrap et al. Algorithm 1
        for weight, target in zip(weights, target_weights, strict=True):
            target.data = args.tau * weight.data + (1 - args.tau) * target.data
        run.log(step, actor_loss=actor_loss, critic_loss=critic_loss)
    agent.cpu()


class ReplayBuffer:
    """The latest transitions. Drawn at random, they are far less alike than steps in a row."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.gamma, self.capacity = args.gamma, min(args.buffer_size, args.total_timesteps)
        self.growing: deque[int] = deque(maxlen=min(args.num_steps, self.capacity) - 1)
        self.added = 0

    def add(self, observation: Any, action: Any, reward: Any, outcome: Any, terminal: Any) -> None:
        transition = observation, action, reward, outcome, terminal, 1  # the last is its length n
        if not self.added:  # an array for each part. Memory is taken only as its rows are written
            self.arrays = [np.empty((self.capacity, *np.shape(part))) for part in transition]
        for array, part in zip(self.arrays, transition, strict=True):
            array[self.added % self.capacity] = part  # over the oldest, if it is full

        # Eq. 8: r ← r + γⁿ r_new, and n ← n + 1                      Barth-Maron et al. 2018 (D4PG)
        # n-step returns: the episode's latest transitions each grow by this step, to --num-steps.
        # Rewards then travel back faster, but the steps in between were chosen by an old policy.
        _, _, rewards, outcomes, terminals, n = self.arrays
        for row in self.growing:
            rewards[row] += self.gamma ** n[row] * reward
            outcomes[row], terminals[row], n[row] = outcome, terminal, n[row] + 1
        self.growing.append(self.added % self.capacity)
        self.added += 1

    def sample(self, size: int) -> list[np.ndarray]:
        rows = torch.randint(min(self.added, self.capacity), (size,)).numpy()
        return [array[rows] for array in self.arrays]


# ======================================== 2. The networks =========================================
def mlp(inputs: int, outputs: int, args: argparse.Namespace) -> nn.Sequential:
    layers = nn.Sequential()
    for width in [inputs] + [args.hidden_size] * (args.hidden_layers - 1):
        layers.append(nn.Linear(width, args.hidden_size))
        # LayerNorm (Ba et al. 2016) keeps the features of a far-out state as small as any other's.
        # Without it, that state's output is driven to an extreme by what is learned elsewhere.
        if not args.no_layer_norm:
            layers.append(nn.LayerNorm(args.hidden_size, elementwise_affine=False))
        layers.append(nn.ReLU())
    head = nn.Linear(args.hidden_size, outputs)
    for weight in head.parameters():
        nn.init.zeros_(weight)  # no action or state is favoured yet
    return layers.append(head)


class Critic(nn.Module):
    """Q(s, a): the discounted reward to expect after taking a in s, then following the actor."""

    def __init__(self, inputs: int, args: argparse.Namespace) -> None:
        super().__init__()
        self.layers = mlp(inputs, 1, args)

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        # Squeeze (batch, 1) to (batch,), or y − Q silently broadcasts to (batch, batch).
        return self.layers(torch.cat([state, action], dim=-1)).squeeze(-1)


class Agent(nn.Module):
    def __init__(self, env: gym.Env, args: argparse.Namespace) -> None:
        super().__init__()
        self.space, inputs = env.observation_space, flatdim(env.observation_space)
        self.actions = BoundedActions(env.action_space)
        self.normalizer, self.reward_scale = Normalizer(inputs), RewardScale(args)
        self.actor = mlp(inputs, self.actions.size, args).append(nn.Tanh())  # μ(s), in [−1, 1]
        # The twins start from different weights, so they make different mistakes.
        self.critic = nn.ModuleList(Critic(inputs + self.actions.size, args) for _ in range(2))

    # For your own programs. These take what the environment returned, and use the task's units.
    def value(self, observation: Any) -> Tensor:
        state = self.normalizer(flatten(self.space, observation))
        level, spread = self.reward_scale.level_and_spread.tolist()
        return level + spread * self.critic[0](state, self.actor(state))

    def act(self, observation: Any) -> Any:
        return self.actions.to_env(self.actor(self.normalizer(flatten(self.space, observation))))


# ============================= 3. The tricks that keep numbers near 1 =============================
class Normalizer(nn.Module):
    """Turns observations into states, in which each input has a mean of 0 and a size near 1."""

    def __init__(self, size: int) -> None:
        super().__init__()
        # Buffers are saved with the weights. Without them, a reloaded agent would be lost.
        self.count_mean_std = nn.Buffer(torch.zeros(3, size, dtype=torch.float64))
        self.moments = nn.Buffer(torch.zeros(2, size, dtype=torch.float64))  # the 2nd and 4th

    def observe(self, observation: np.ndarray) -> Tensor:  # (inputs,) or (batch, inputs)
        (count, mean, std), batch = self.count_mean_std.numpy(), np.atleast_2d(observation)
        mean[:] = mean if count[0] else batch[0]
        count += len(batch)
        limit = np.where(std > 0, 10 * std, np.inf)  # one freak reading must not flatten the rest
        shift, (second, fourth) = (batch - mean).clip(-limit, limit), self.moments.numpy()
        mean += shift.sum(0) / count
        second += (shift**2 - second).sum(0) / count
        fourth += (np.square(shift**2) - fourth).sum(0) / count
        # For a Gaussian input, both of these are its variance. For one that seldom moves the first
        # is tiny, and the clip would merge its rare values. The ratio gives those values' own size.
        std[:] = np.sqrt(np.maximum(second, fourth / (3 * second + 1e-200)))
        return self(observation)

    def forward(self, observation: np.ndarray) -> Tensor:
        _, mean, std = self.count_mean_std.numpy()
        return torch.from_numpy(((observation - mean) / (std + 1e-100)).clip(-5, 5)).float()


class RewardScale(nn.Module):
    """Changes the rewards so that every value V becomes (V − level) / spread, which is near 1.

    Where each step pays −1, values start near −100. A critic that must climb down there from 0 is
    wrong for long, and the actor follows its errors. This is reward centring (Naik et al. 2024),
    done as shaping with a constant potential, which keeps the best policy best (Ng et al. 1999).
    """

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        self.gamma, self.window = args.gamma, args.reward_window
        self.recent, self.count = np.zeros((2, 0)), 0
        self.level_and_spread = nn.Buffer(torch.tensor([0, 1], dtype=torch.float64))

    def observe(self, reward: Any, terminated: Any) -> Tensor:  # one step, or (batch,) of each
        if self.window:  # only the latest third of the run counts, so a freak reward is forgotten
            self.count += np.size(reward)
            steps = np.append(self.recent, np.reshape([reward, terminated], (2, -1)), axis=1)
            rewards, endings = self.recent = steps[:, -min(1000 + self.count // 3, self.window) :]
            # A value adds up about `horizon` rewards, and their noise grows with its square root.
            horizon = 1 / max(1 - self.gamma * (1 - endings.sum() / len(rewards)), 1e-4)
            level = self.level_and_spread.numpy()[0] = horizon * rewards.sum() / len(rewards)
            centred = rewards + self.gamma * level * (1 - endings) - level
            spread = max((horizon * np.mean(centred**2)) ** 0.5, abs(centred).max() / 5)
            if spread > 1e-9 * abs(level):  # or else all steps paid alike, and it is only rounding
                self.level_and_spread.numpy()[1] = spread
        return self(reward, terminated)

    def forward(self, reward: Any, terminated: Any) -> Tensor:
        level, spread = self.level_and_spread.tolist()
        centred = reward + self.gamma * level * (1 - terminated) - level
        return torch.tensor(centred / spread, dtype=torch.float32)


def rescale(agent: Agent, batch: list[np.ndarray], args: argparse.Namespace) -> list[Tensor]:
    """The buffer holds raw numbers, so that the whole batch is scaled by today's statistics."""
    observations, actions, rewards, outcomes, terminals, n = batch
    states, next_states = agent.normalizer(np.stack([observations, outcomes]))
    limit = 5 * args.num_steps if args.reward_window else np.inf  # only an old freak exceeds it
    lost = 1 - args.gamma ** (n - 1) * (1 - terminals)  # more discount acts like a chance of ending
    rewards = agent.reward_scale(rewards, lost).clamp(-limit, limit)
    parts = states, actions, rewards, next_states, terminals, n
    return [torch.as_tensor(part, dtype=torch.float32, device=args.device) for part in parts]


# ================== 4. Housekeeping. The algorithm ends here, and you may stop. ===================
ALGORITHM = "td3"


def parse_args(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    flag, count, fraction = parser.add_argument, number(int, 1), number(float, 0, 1)
    flag("--env", default="Pendulum-v1", help="Gymnasium id, or module:id")
    flag("--env-kwargs", type=json_object, default={}, help="the environment's arguments, as JSON")
    flag("--seed", type=number(int, 0), default=1, help="seeds all that is random")
    flag("--total-timesteps", type=count, default=16_000, help="steps to train for")
    flag("--warmup-steps", type=number(int, 0), default=500, help="random steps before learning")
    flag("--buffer-size", type=count, default=1_000_000, help="transitions kept for replay")
    flag("--batch-size", type=count, default=128, help="transitions in an update")
    flag("--update-every", type=count, default=2, help="steps between updates")
    flag("--num-steps", type=count, default=3, help="n: steps of real rewards in a target")
    flag("--gamma", type=fraction, default=0.99, help="gamma: the discount on later rewards")
    flag("--tau", type=fraction, default=0.1, help="tau: how far targets move; 1 copies")
    flag("--actor-every", type=count, default=2, help="d: updates per move of actor and targets")
    flag("--smoothing-std", type=number(float, 0), default=0.2, help="sigma': the target's noise")
    flag("--smoothing-clip", type=number(float, 0), default=0.5, help="c: the bound on that noise")
    flag("--actor-lr", type=fraction, default=2e-3, help="alpha: the actor's first step size")
    flag("--critic-lr", type=fraction, default=5e-3, help="alpha: the critic's first step size")
    flag("--noise-std", type=number(float, 0), default=0.3, help="sigma: the size of the noise")
    flag("--noise-theta", type=fraction, default=1.0, help="theta: 1 is Gaussian, less is OU")
    flag("--epsilon", type=fraction, default=0.0, help="epsilon: the chance of a random action")
    flag("--reward-window", type=number(int, 0), default=30_000, help="steps to scale by; 0 is off")
    flag("--hidden-size", type=count, default=64, help="units in each hidden layer")
    flag("--hidden-layers", type=count, default=2, help="hidden layers in each network")
    flag("--no-layer-norm", action="store_true", help="leave LayerNorm out of those layers")
    flag("--device", type=usable_device, default="cpu", help="where the networks learn: cpu, cuda")
    flag("--init-from", metavar="RUN_DIR", help="start from the agent that this run saved")
    flag("--run-dir", help="folder for the logs and model; None makes a new one under runs/")
    flag("--log-every", type=count, default=2000, help="steps between progress rows")
    flag("--eval-episodes", type=number(int, 1, 10_000), default=20, help="final test episodes")
    return parser.parse_args(argv)


def number(kind: type, low: float, high: float = 1e15) -> Any:
    def number(text: str) -> Any:  # an argparse type, which reads 1e5 as an int too
        if not (low <= (value := float(text)) <= high and kind(value) == value):
            raise argparse.ArgumentTypeError(f"{text} is no {kind.__name__} in [{low}, {high:g}]")
        return kind(value)

    return number


def usable_device(name: str) -> str:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise argparse.ArgumentTypeError(f"cannot use {name}: {error!r:.120}") from None
    return name


def json_object(text: str) -> dict:
    return dict(**json.loads(text))


def finite(values: Any, source: str) -> Any:
    if not np.isfinite(values).all():
        raise FloatingPointError(f"NaN or infinity in {source}")
    return values


def flatten(space: Any, x: Any) -> Any:
    if isinstance(space, Dict | Tuple):
        keys: Any = space.keys() if isinstance(space, Dict) else range(len(space))
        return np.concatenate([flatten(space[key], x[key]) for key in keys])
    if isinstance(space, Box | MultiBinary):  # Gymnasium's own would round to the declared dtype
        return finite(np.asarray(x, float).reshape(space.shape).flatten(), "an observation")
    return gym.spaces.flatten(space, x)


class Flat(gym.Wrapper):  # gives part 1 flat observations, a float reward and two booleans
    def reset(self, **kwargs: Any) -> Any:
        observation, _ = self.env.reset(**kwargs)
        return flatten(self.env.observation_space, observation), {}

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, _ = self.env.step(action)
        observation = flatten(self.env.observation_space, observation)
        reward = finite(np.asarray(reward, float).item(), "a reward")
        return observation, reward, bool(terminated), bool(truncated), {}


class BoundedActions:  # turns a vector in [−1, 1] into one of the environment's actions
    def __init__(self, space: Any) -> None:
        floats = isinstance(space, Box) and space.low.dtype.kind == "f"
        if not (floats and float(np.abs([space.low, space.high]).max()) < 1e38):
            sys.exit(f"error: actions must be a bounded Box of floats, not {space}; try a2c_gae.py")
        self.space, self.size = space, flatdim(space)

    def to_env(self, action: Tensor) -> Any:
        low, high, x = self.space.low, self.space.high, action.detach().numpy()
        x = (high + low) / 2 + (high - low) / 2 * x.reshape(self.space.shape)
        return x.clip(low, high).astype(self.space.dtype)


def make_env(args: argparse.Namespace, seed: int) -> gym.Env:
    for seeder in (random.seed, np.random.seed, torch.manual_seed):
        seeder(seed % 2**32)
    try:
        env = gym.make(args.env, **args.env_kwargs)
    except (gym.error.Error, ImportError) as error:
        sys.exit(f"error: {args.env}: {error} (gym.register your own, then give module:Name-v0)")
    try:
        if flatdim(space := env.observation_space) > 10_000:
            sys.exit(f"error: over 10000 inputs ({flatdim(space)}); for Atari, use ppo_atari.py")
    except ValueError, NotImplementedError:
        sys.exit(f"error: {space} does not flatten; gym.wrappers.FilterObservation drops a field")
    try:  # a trial step, so that a faulty environment fails before there is a run folder
        env.action_space.seed(seed + 1)
        space.seed(seed + 2)
        Flat(env).reset(seed=seed)
        Flat(env).step(env.action_space.sample())
    except (TypeError, ValueError, LookupError) as error:
        rules = "reset(seed) must return (observation, info), and step five values"
        raise RuntimeError(f"{error}. Observations must fit {space}, {rules}") from error
    return env


def make_folder(args: argparse.Namespace) -> Path:
    name = re.sub(r"[^\w-]", "-", f"{ALGORITHM}-{args.env}-{datetime.now():%Y%m%d-%H%M%S-%f}")
    folder, script = Path(args.run_dir or f"runs/{name}"), Path(globals().get("__file__", ""))
    record = {"format": 2, "script": script.name, "algorithm": ALGORITHM} | vars(args)
    for name in "args.json episodes.csv progress.csv model.pt source.py evaluation.json".split():
        if (folder / name).exists():
            sys.exit(f"error: --run-dir {folder} already holds a run ({name})")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "args.json", "x") as file:  # "x": only one of two runs wins
            json.dump(record, file, indent=2)
    except OSError as error:
        sys.exit(f"error: cannot use --run-dir {folder}: {error}")
    (folder / "source.py").write_bytes(script.read_bytes() if script.is_file() else b"")
    print(f"saving to {folder}".encode("ascii", "backslashreplace").decode())
    return folder


class Run:  # prints progress rows, and keeps the run folder up to date
    def __init__(self, agent: Agent, args: argparse.Namespace) -> None:
        self.agent, self.args, self.folder = agent, args, make_folder(args)
        self.episodes = open(self.folder / "episodes.csv", "w", buffering=1)
        self.episodes.write("step,seconds,return,length\n")
        self.returns: deque[float] = deque(maxlen=20)
        self.quantities: dict[str, list[float]] = defaultdict(list)
        self.rows: list[dict[str, Any]] = []
        self.step, self.longest, self.started, self.last = 0, 0, perf_counter(), (0, 0.0)
        self.save()

    def log_episode(self, step: int, total: float, length: int) -> None:
        self.returns.append(total)
        self.longest = max(self.longest, length)
        self.episodes.write(f"{step},{perf_counter() - self.started:.3f},{total},{length}\n")

    def log(self, step: int, **quantities: Any) -> None:  # each one becomes a column of means
        self.step, every = step, self.args.log_every
        for name, quantity in quantities.items():
            value = torch.as_tensor(quantity).mean(dtype=torch.float64).item()
            self.quantities[name].append(finite(value, name) if "loss" in name else value)
        late = perf_counter() - self.started > self.last[1] + 10
        if step < self.args.total_timesteps and (late or step // every > self.last[0] // every):
            self.report()

    def report(self) -> None:
        self.save()
        step, seconds = self.step, perf_counter() - self.started
        row: dict[str, Any] = {"percent": min(100, 100 * step // self.args.total_timesteps)}
        row |= {"step": step, "seconds": f"{seconds:.2f}"}
        for name, values in {"return": list(self.returns), **self.quantities}.items():
            row[name] = f"{np.mean(values):.4g}" if values else ""
            values.clear()
        row["steps_per_s"] = round((step - self.last[0]) / (seconds - self.last[1]))
        header = [] if self.rows and row.keys() == self.rows[-1].keys() else [{k: k for k in row}]
        self.rows, self.last = [*self.rows, row], (step, seconds)
        with open(self.folder / "progress.csv", "w" if header else "a", newline="") as file:
            csv.DictWriter(file, row).writerows(header + self.rows if header else [row])
        for line in [*header, row]:
            print(*(str(line[name]).rjust(max(11, len(name))) for name in row), flush=True)

    def save(self) -> None:
        state = {name: t.to("cpu", copy=True) for name, t in self.agent.state_dict().items()}
        finite([t.sum().item() for t in state.values()], "the model")
        with open(self.folder / "model.tmp", "wb") as file:
            torch.save(state, file)
        try:  # written aside, then renamed: model.pt is whole whenever the run is killed
            (self.folder / "model.tmp").replace(self.folder / "model.pt")
        except PermissionError:
            print("model.pt is in use, so the latest agent is in model.tmp", file=sys.stderr)


def evaluate(act: Any, env: gym.Env, episodes: int, longest: int) -> list[float]:
    cap = getattr(env.spec, "max_episode_steps", None) or max(10_000, 2 * longest)
    returns, cut = [0.0] * episodes, 0
    for episode in range(episodes):  # training's seeds start at 10,000
        observation, steps, ended = env.reset(seed=episode)[0], 0, False
        while not ended and steps < cap:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            returns[episode] += finite(np.asarray(reward, float).item(), "a reward")
            steps, ended = steps + 1, terminated or truncated
        cut += not ended
    if cut:
        print(f"{cut} episodes were cut at a cap of {cap} steps; max_episode_steps sets another")
    return returns


def summary(returns: Any, kind: str) -> str:
    mean, std = np.mean(returns), np.std(returns)
    style = ".3g" if 0 < abs(mean) + std < 0.1 else ".2f"
    return f"{mean:{style}} +/- {std:{style}} over {len(returns)} episodes ({kind} actions)"


def main(argv: list[str] | None = None) -> Agent:
    args = parse_args(argv)
    run: Any = None
    if not re.fullmatch(r"(\w[\w.]*:)?[^:]+", args.env):
        sys.exit(f"error: --env {args.env!r} is neither Name-v0 nor module:Name-v0")
    torch.set_num_threads(1)  # networks this small only lose time to more threads
    sys.path.append("")  # so that --env module:id finds a module in the current folder
    try:
        with make_env(args, seed=10_000 * (args.seed + 1)) as env:
            agent = Agent(env, args)
            if args.init_from:
                try:
                    saved = torch.load(Path(args.init_from, "model.pt"), weights_only=True)
                    agent.load_state_dict(saved)
                    torch.testing.assert_close(agent.state_dict(), saved)
                except Exception as error:
                    sys.exit(f"error: --init-from does not fit these flags: {error!r:.300}")
            torch.optim.Adam(agent.parameters())  # the first takes a second: keep it off the clock
            with (run := Run(agent, args)).episodes:
                train(agent, env, args, run)
                run.report()
        with make_env(args, seed=0) as env:
            returns = evaluate(agent.act, env, args.eval_episodes, run.longest)
        result = {"mean": np.mean(returns), "std": np.std(returns), "returns": returns}
        (run.folder / "evaluation.json").write_text(json.dumps(result))
    except KeyboardInterrupt:
        if run:
            run.save()
        sys.exit(130)
    except Exception as error:  # only what is not a bug goes without its traceback
        cause = str(error).strip().split("\n")[-1]
        if not re.search("NaN or inf|allocate|of memory|No space|quota|argument.*creator", cause):
            raise
        sys.exit(f"error after step {run.step if run else 0}: {cause}")
    if run.returns:
        print("training:", summary(run.returns, "sampled"))
    print("evaluation:", summary(returns, "greedy"))
    return agent


if __name__ == "__main__" and "__file__" in globals():  # pasted into a notebook, it waits for you
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as on Ctrl-C
    main()
