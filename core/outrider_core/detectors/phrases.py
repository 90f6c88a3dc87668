"""The words that the detectors know, in English, Chinese and Vietnamese, with a few from other languages.

Entries are separated by commas. Case and punctuation are ignored, so `request id` also finds `Request-ID`.
A longer phrase hides the words inside it: `no problem` is a courtesy, though `problem` is an objection.
"""

from outrider_core.native.wording import Cue

# Words that change how something is put, and not what is said.
FILLERS = """
a, an, the, and, or, but, so, if, as, of, to, in, on, at, by, for, from, with, about, into, that, this, these, those,
it, its, there, theres, here, heres, i, im, ill, ive, id like, me, my, we, weve, our, us, you, your, youre, youve,
yours, they, them, their, is, are, was, were, be, been, being, am, do, does, did, have, has, had, will, would, can,
could, may, might, shall, let, lets, get, please, pls, kindly, just, now, again, once, more, really, very, much, too,
also, then, yet, already, actually, indeed, truly, simply, quite, well, any, some, all, such, what, which, when, how,
thats, one, another, hey, hi, hello, oh, um, hmm, yes, yeah, asap, soon, right now, right away, currently, today, seems,
like, need, want, way, lot, always, ever, both, everyone, team, friend, folks, time, possible,
的, 了, 吗, 呢, 吧, 啊, 呀, 哦, 啦, 是, 我, 你, 您, 们, 请, 也, 都, 就, 再, 还, 很, 和, 与, 及, 并, 在, 有, 会, 这, 那,
为, 对, 太, 能, 要, 把, 给, 可以, 一下, 非常, 真的, 如果, 任何, 现在, 再次, 已经, 一定, 麻烦, 大家, 十分,
tôi, bạn, mình, em, anh, chị, chúng, là, của, và, với, cho, thì, mà, đã, đang, sẽ, rất, cũng, nhé, nha, ạ, nhiều, lại,
nữa, này, đó, xin, hãy, vui lòng, làm ơn, giúp, được, có, một, các, những, đi, rồi, vì, quá, lắm, thật, luôn, đâu, lần
"""

COURTESIES = """
np, yw, yep, received, duly noted, that helps, owe you one, of service, no need, same, indebted, message received,
thank, thanks, thx, ty, thanks a million, thanks a bunch, many thanks, grateful, gratitude, thankful, appreciate,
appreciated, appreciation, obliged, welcome, pleasure, pleased, glad, happy, delighted, honored, honoured, cheers,
no problem, no worries, no trouble, not at all, not a problem, dont mention it, think nothing of it, no need to thank,
anytime, any time, of course, sure, sure thing, you bet, absolutely, certainly, definitely, likewise, same to you,
same here, you too, you as well, me too, back at you, mutual, ok, okay, alright, all right, got it, noted, understood,
acknowledged, ack, roger, copy that, will do, agreed, agree, couldnt agree more, sounds good, all good, all set, great,
perfect, awesome, excellent, wonderful, fantastic, brilliant, lovely, amazing, terrific, superb, splendid, nice, cool,
good, kind, kindness, kind words, good job, great job, nice job, good work, great work, nice work, well done, kudos,
teamwork, teammate, collaboration, collaborating, working with you, work with you, working together, means a lot,
to help, could help, your help, the help, of help, helpful, to assist, your assistance, your support, your patience,
to hear, next time, the best, best wishes, regards, wish, wishing, look forward, looking forward, feel free, reach out,
dont hesitate, let me know, understanding, encouragement, hope, anything else, keep it up,
谢谢, 多谢, 感谢, 感激, 谢了, 致谢, 不谢, 客气, 没关系, 没问题, 没事, 辛苦, 顺利, 愉快, 高兴, 荣幸, 开心, 好的, 好嘞,
收到, 明白, 了解, 知道了, 应该的, 应该做的, 彼此, 随时, 随时联系, 合作, 帮助, 帮忙, 关心, 支持, 加油, 太好了, 太棒了,
你也是, 我也是, 一样, 同样, 举手之劳, 乐意, 期待, 鼓励, 信任, 理解, 配合, 希望, 健康, 嗯,
cảm ơn, cám ơn, cảm tạ, biết ơn, cảm kích, trân trọng, không sao, không dám, khách sáo, rất vui, hân hạnh, vinh hạnh,
sẵn lòng, sẵn sàng, tốt lành, may mắn, vui vẻ, thành công nhé, chào, sức khỏe, sức khoẻ, cũng vậy, cũng thế, vâng, dạ,
đã rõ, đã hiểu, hiểu rồi, đã nhận, nhất trí, tuyệt, tuyệt vời, tốt, làm việc cùng, hợp tác, giúp đỡ, hỗ trợ, gracias,
merci, danke, grazie, prego, ciao, obrigado, obrigada, спасибо, пожалуйста, ありがとう, 감사합니다, شكرا, धन्यवाद,
terima kasih, confirmed
"""

# Courtesies that close an exchange. Agents at work do not say these to each other turn after turn.
FAREWELLS = """
bye, goodbye, farewell, see you, take care, take your time, talk soon, talk later, talk to you later, speak soon,
catch you later, until next time, good luck, best of luck, all the best, wishing you, wish you, enjoy, good day,
great day, nice day, wonderful day, lovely day, good night, rest of your day, stay safe, safe travels, keep in touch,
youre welcome, you are welcome, my pleasure,
再见, 拜拜, 回见, 回头见, 下次见, 回头聊, 保重, 晚安, 祝, 祝福, 祝愿, 不客气, 不用客气, 别客气, 太客气, 不用谢,
chúc, tạm biệt, hẹn gặp, gặp lại, giữ gìn, bảo trọng, không có gì, không có chi, adiós, de nada, au revoir, de rien,
tschüss, gern geschehen, до свидания, どういたし
"""

OBJECTIONS = """
reject, rejected, rejecting, rejection, refuse, refused, decline, declined, denied, blocked, blocking, blocker, nack,
not approved, not approving, cannot approve, cant approve, not accepted, not acceptable, unacceptable, not ok, not good,
not pass, changes requested, request changes, requesting changes, needs, must, should, still, missing, lacks, wrong,
incorrect, invalid, broken, bug, problem, fix, revise, redo, rework, resubmit, try again, not, doesnt, isnt, fail,
fails, failed, failing, error,
拒绝, 驳回, 退回, 打回, 不通过, 未通过, 不行, 不对, 不符合, 不正确, 必须, 仍然, 还是, 依然, 缺少, 错误, 有误, 请修改,
từ chối, bác bỏ, không đạt, chưa đạt, không duyệt, không được, không chấp nhận, chưa, vẫn, phải, thiếu, sai, lỗi,
sửa lại
"""

APPROVALS = """
approved, accepted, lgtm, looks good, ship it, merged, no issues, no errors, no problems, nothing to fix,
批准, 通过, 同意, 已合并,
đã duyệt, chấp nhận, đồng ý, đạt
"""

FAILURES = """
error, err, exception, traceback, fail, fails, failed, failure, fatal, panic, denied, accessdenied, forbidden, refused,
rejected, unauthorized, unauthorised, invalid, cannot, cant, couldnt, could not, unable, timed out, not pass,
not permitted, not allowed, command not found, bad request, ok false, success false, syntaxerror, typeerror, valueerror,
keyerror, nameerror, importerror, modulenotfounderror, assertionerror, attributeerror,
错误, 失败, 异常, 无法, 拒绝, 超时, 无效,
lỗi, thất bại, không thể, từ chối, không hợp lệ
"""

SUCCESSES = """
ok true, success true, error null, error none, error false, no error, 0 error, 0 failed, failed 0, failed false,
successfully, succeeded,
成功,
thành công
"""

NOT_FOUND = """
not found, no such, no result, no results, no match, no matches, no matching, nothing found, could not find,
couldnt find, 0 results, 0 matches, 0 hits, not exist, doesnt exist,
未找到, 找不到, 没有找到, 没找到, 不存在, 无结果, 没有结果,
không tìm thấy, không tồn tại, không có kết quả
"""

# The end of a list, where another page cannot help.
EXHAUSTED = """
no more, end of file, end of list, end of results, past the end, beyond the end, out of range, eof, 0 rows, no rows,
no items, no records, empty,
没有更多,
không còn
"""

THROTTLED = """
429, 503, 529, too many requests, rate limit, rate limited, rate limits, ratelimit, ratelimited, ratelimiterror,
ratelimitexceeded, throttled, throttling, throttlingexception, slow down, slowdown, overloaded, retry after,
retry later, retry in, try again later, try again in, quota exceeded, resource exhausted, temporarily unavailable,
service unavailable,
限流, 频繁, 稍后重试, 稍后再试, 请求过多,
quá nhiều yêu cầu, thử lại sau, giới hạn tốc độ
"""

PAUSES = "sleep, wait, pause, backoff, back off, 等待, 休眠, chờ, đợi"

# A call that takes the next item may get back nothing but its id, which is then no receipt.
DRAWS = "next, pop, lpop, rpop, dequeue, claim, consume, 下一个, 下一条, tiếp theo"

# Labels of values that do not count.
COUNTERS = """
attempt, attempt number, attempt no, retry count, retry number,
尝试次数, 重试次数,
lần thử, thử lần, thử lại lần
"""
COUNTED = "次尝试, 次重试"
RETRY_KEYS = """
idempotency key, idempotencykey, idempotency token, idempotency id, dedupe key, dedup key, deduplication id,
client token, clienttoken, client request token, client request id, client msg id, nonce
"""
POSITIONS = """
page, page number, page no, pagenumber, offset, skip, cursor, start, start line, end line, end,
页码,
trang
"""
RECEIPTS = """
receipt, receipt id, receipt no, receipt number, receiptid, request id, requestid, req, req id, trace, trace id,
traceid, span id, correlation id, message id, messageid, msg, msg id, delivery id, confirmation, ref, reference, etag,
pid, rcpt, timestamp, ts, created at, updated at, sent at, posted at, took, elapsed, duration, latency, uptime,
elapsed ms, duration ms, latency ms, took ms, time ms, attempts, retry, retries, try, retry after, retry in,
回执, 回执号, 流水号, 请求 id, 时间戳, 耗时,
biên nhận, mã yêu cầu
"""
DURATIONS = """
ms, s, sec, secs, second, seconds, millisecond, milliseconds, min, mins, minute, minutes,
秒, 毫秒, 分钟,
giây, phút
"""
# Time left, unlike time taken, is news. These hide the units above.
COUNTDOWNS = """
s left, s remaining, seconds left, seconds remaining, min left, min remaining, minutes left, minutes remaining
"""

LISTS = (
    (Cue.FILLER, FILLERS),
    (Cue.COURTESY, COURTESIES),
    (Cue.COURTESY | Cue.FAREWELL, FAREWELLS),
    (Cue.OBJECTION, OBJECTIONS),
    (Cue.APPROVAL, APPROVALS),
    (Cue.FAILURE, FAILURES),
    (Cue.SUCCESS, SUCCESSES),
    (Cue.NOT_FOUND, NOT_FOUND),
    (Cue.EXHAUSTED, EXHAUSTED),
    (Cue.THROTTLED, THROTTLED),
    (Cue.PAUSE, PAUSES),
    (Cue.DRAW, DRAWS),
    (Cue.FILLER, COUNTDOWNS),
    (Cue.COUNTER, COUNTERS),
    (Cue.COUNTED, COUNTED),
    (Cue.RETRY_KEY, RETRY_KEYS),
    (Cue.POSITION, POSITIONS),
    (Cue.RECEIPT, RECEIPTS),
    (Cue.DURATION, DURATIONS),
)
