#include "runtime/cpu/normaliser.h"

#include <algorithm>

namespace extattn::runtime {
namespace {

constexpr size_t kMostPrefetched = size_t{1} << 16;

}  // namespace

Normaliser::Scratch Normaliser::take_scratch(Arena& arena, const Target& target,
                                             const ExternalForm& form, size_t chunks,
                                             size_t workers) {
  const size_t columns = form.heads * round_up(form.slots, target.lanes);
  return {arena.take(chunks, columns), arena.take(chunks, columns),
          arena.take_for_each(workers, columns), arena.take_for_each(workers, columns),
          arena.take(1, columns).data};
}

Normaliser::Normaliser(const Cpu& cpu, const ExternalForm& form, const Scratch& scratch,
                       size_t slots, size_t tokens)
    : target_(cpu.target),
      form_(&form),
      scratch_(scratch),
      kept_(kept_for(form.steps)),
      is_coarse_(kept_ != Kept::logits && choose_products(*cpu.target, cpu.precision).group > 1),
      slots_(slots),
      padded_slots_(round_up(slots, cpu.target->lanes)),
      tokens_(tokens),
      vectors_at_once_(divide_up(kFewFloats, slots * cpu.target->lanes)),
      mean_weight_(form.gain(tokens) / static_cast<float>(form.steps.ends_with_rows
                                                              ? slots
                                                              : std::max<size_t>(tokens, 1))) {
  std::fill_n(scratch.zeros, form.heads * padded_slots_, 0.0F);
}

float* Normaliser::rows_of(const Scores& scores, size_t head) const {
  return scores.block.data + ((head - scores.heads.begin) * slots_ * target_->lanes);
}

void Normaliser::claim(Range chunks) const {
  for (const Rows<float>& sums : {scratch_.peaks, scratch_.totals})
    std::fill(sums[chunks.begin], sums[chunks.end], 0.0F);
}

void Normaliser::weigh(const Scores& scores) const {
  const auto kernel = target_->weigh[(2 * static_cast<size_t>(kept_)) + (is_coarse_ ? 1 : 0)];
  // Without a row step, a few slots at a time can take every pass.
  const size_t step = kept_ == Kept::column_exps ? 2 * kTokenGroup : slots_;
  for (size_t head = scores.heads.begin; head < scores.heads.end; ++head) {
    Range{0, slots_}.in_steps(step, [&](Range slots) {
      float* const own = rows_of(scores, head) + (slots.begin * target_->lanes);
      const size_t column = (head * padded_slots_) + slots.begin;
      call_kernel(kernel, slots.size(), scores.vectors, own, scores.block.stride, scores.live,
                  form_->steps.first, own, own, scratch_.peaks[scores.chunk] + column,
                  scratch_.totals[scores.chunk] + column);
    });
  }
}

void Normaliser::find_logsumexp(size_t chunks, size_t worker, float* kept) const {
  const size_t columns = form_->heads * padded_slots_;
  if (!form_->steps.has_column_step) {
    std::fill_n(scratch_.logsumexp[worker], columns, 0.0F);
    return;
  }
  // The kernel reads these a column at a time, and would wait for each line that another core
  // wrote.
  const size_t floats = std::min(scratch_.totals.stride * chunks, kMostPrefetched);
  for (size_t i = 0; i < floats; i += kCacheLine / sizeof(float)) {
    __builtin_prefetch(scratch_.peaks.data + i, 0, 2);
    __builtin_prefetch(scratch_.totals.data + i, 0, 2);
  }
  call_kernel(target_->column_logsumexp, columns, chunks, scratch_.peaks.data, scratch_.totals.data,
              scratch_.totals.stride, form_->steps.column_floor, scratch_.logsumexp[worker]);
  for (size_t head = 0; kept != nullptr && head < form_->heads; ++head)
    std::copy_n(scratch_.logsumexp[worker] + (head * padded_slots_), slots_,
                kept + (head * form_->slots));
}

void Normaliser::rescale(const Products& products, const Scores& scores, size_t head, size_t worker,
                         const Operand& to) const {
  const size_t column = head * padded_slots_;
  const auto kernel = divides_rows(form_->steps) ? products.rescale_and_divide : products.rescale;
  Range{0, scores.vectors}.in_steps(vectors_at_once_, [&](Range some) {
    const Operand part = to.from(some.begin, target_->lanes);
    call_kernel(kernel, slots_, some.size(), scores.block.stride, part.words.stride,
                rows_of(scores, head) + (some.begin * scores.block.stride),
                scratch_.peaks[scores.chunk] + column, scratch_.logsumexp[worker] + column,
                form_->steps.row_eps, form_->gain(tokens_), to.centre, scratch_.factors[worker],
                part.words.data, part.term(Term::scale), part.term(Term::offset));
  });
}

// Attention is often nearly uniform, so its mean is taken off.
Operand Normaliser::shaped_for(const Linear& values, const Operand& room) const {
  return room.with(values.words() * target_->lanes, values.is_plain() ? 0 : mean_weight_);
}

Operand Normaliser::quantise(const Scores& scores, const Linear& values, size_t worker,
                             const Operand& room) const {
  const Operand to = shaped_for(values, room);
  call_kernel(values.products().rescale, values.inputs(), scores.vectors, scores.block.stride,
              to.words.stride, scores.block.data, scratch_.zeros, scratch_.zeros, 0, 1, to.centre,
              scratch_.factors[worker], to.words.data, to.term(Term::scale), to.term(Term::offset));
  return to;
}

void Normaliser::add_extras(Block weights, size_t vectors, size_t head,
                            const Extras& extras) const {
  const auto& [dropout, attention, tokens] = extras;
  dropout->apply(weights, slots_, vectors, head * form_->slots);
  if (attention.data == nullptr) return;
  const Rows<float> to = attention.from(0, head * form_->slots);
  scatter(*target_, weights, slots_, tokens, to);
  for (size_t token = 0; slots_ < form_->slots && token < tokens; ++token)
    std::fill(to[token] + slots_, to[token] + form_->slots, 0.0F);
}

Operand Normaliser::finish(const Scores& scores, const Linear& values, size_t worker,
                           const Operand& room, const Extras& extras) const {
  const Products& plain = plain_products(*target_);
  if (kept_ != Kept::logits && scores.heads.size() == 1 && !extras.dropout->is_on()) {
    if (extras.attention.data != nullptr) {
      rescale(plain, scores, scores.heads.begin, worker, room);
      add_extras({reinterpret_cast<float*>(room.words.data), room.words.stride}, scores.vectors,
                 scores.heads.begin, extras);
    }
    rescale(values.products(), scores, scores.heads.begin, worker, shaped_for(values, room));
    return shaped_for(values, room);
  }
  for (size_t head = scores.heads.begin; head < scores.heads.end; ++head) {
    const Block own{rows_of(scores, head), scores.block.stride};
    if (kept_ == Kept::logits) {
      call_kernel(target_->final_weights, slots_, scores.vectors, own.data, own.stride, scores.live,
                  scratch_.logsumexp[worker] + (head * padded_slots_), form_->steps.ends_with_rows,
                  form_->steps.row_floor, form_->gain(tokens_), own.data);
    } else {
      rescale(plain, scores, head, worker, {Operand::plain(own).words, room.terms});
    }
    add_extras(own, scores.vectors, head, extras);
  }
  return quantise(scores, values, worker, room);
}

Operand Normaliser::finish_short_samples(const Scores& scores, size_t sample_lanes,
                                         const Linear& values, const Operand& room,
                                         const Extras& extras) const {
  const Steps& steps = form_->steps;
  for (size_t head = scores.heads.begin; head < scores.heads.end; ++head) {
    const Block own{rows_of(scores, head), scores.block.stride};
    call_kernel(target_->weigh_short_samples, slots_, scores.vectors, own.data, own.stride,
                scores.live, sample_lanes, steps.first, steps.has_column_step, steps.column_floor,
                steps.ends_with_rows, steps.row_floor, form_->scale_by_tokens, own.data, own.data);
    add_extras(own, scores.vectors, head, extras);
  }
  return values.is_plain() ? Operand::plain(scores.block) : quantise(scores, values, 0, room);
}

}  // namespace extattn::runtime
